#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Messages in a real journal, which runs in this script's own namespaces.
# shellcheck disable=SC2016 # Perl's variables
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
PATH=$PATH:/lib/systemd:/usr/lib/systemd
command -v systemd-journald >/dev/null || skip_all "systemd is not installed"
isolate --pid --fork --kill-child --mount-proc
ip link set lo up
unset TUTTI_JOURNAL

journal_start() {
    mount -t tmpfs none /run && mount -t tmpfs none /var/log && mount -t tmpfs none /var/lib/systemd &&
        mkdir -p /run/systemd/{journal,journald.conf.d} /run/log/journal /run/catalog || return
    printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\nForwardToWall=no\nForwardToSyslog=no\n' \
        >/run/systemd/journald.conf.d/zz-test.conf
    journalctl --new-id128 | sed -n 2p >/run/machine-id
    cp "$TUTTI_SRCDIR/systemd/tutti.catalog" /run/catalog
    mount --bind /run/machine-id /etc/machine-id &&
        mount --bind /run/catalog /usr/lib/systemd/catalog && journalctl --update-catalog || return
    systemd-journald >/run/journald.log 2>&1 &
    soon test -S /run/systemd/journal/socket
}

journal() {
    journalctl -q -D /run/log/journal "$@"
}

# logged INDEX KIND 'FIELD...' EXPECTED [MATCH]: that process's first entry of the kind.
logged() {
    local match=("_PID=${processes[$1]}" "TUTTI_MESSAGE=$2" "${@:5}")
    soon bash -c 'journalctl -q -D /run/log/journal -o json --all "$@" | head -n 1 | tee entry | grep .' \
        - "${match[@]}" && same "$(query entry "@\$_{qw($3)}")" "$4"
}

# begin 'HOST...' STEP...
begin() {
    start_all "$@" && processes=("${pids[@]}")
}

id_of() {
    sed -n "s/.*X($1, .*\"\(.*\)\".*/\1/p" "$TUTTI_SRCDIR/src/util/message.h"
}

FIELDS='PRIORITY SYSLOG_IDENTIFIER TUTTI_RANK TUTTI_PEER TUTTI_OPERATION'

# mismatch 'HOST...' [STEP]
mismatch() {
    begin "$@" init 0:sum=3 1:sum=4 await=end
    logged 1 MISMATCH "$FIELDS MESSAGE_ID" "3 tutti 1 0 ncclAllReduce $(id_of MISMATCH)" &&
        grep -F "Tutti: $(query entry '$_->{MESSAGE}')" log.1 &&
        "$tutti" status "${pids[@]}" | grep "^Communicator $(query entry '$_->{TUTTI_COMM}') " &&
        logged 0 LAST_OPERATIONS "$FIELDS" "5 tutti 0 null null"
}

# stall_and_loss 'HOST...' [STEP]
stall_and_loss() {
    export TUTTI_STALL_REPORT=1
    begin "$@" init 1:receive=0 await=end
    logged 1 STALL "$FIELDS" "4 tutti 1 0 ncclRecv" && journal -x "_PID=${pids[1]}" >explained &&
        has explained 'Subject: Rank 1 is waiting for rank 0$' 'has not reached ncclRecv' &&
        kill -KILL "${pids[0]}" && logged 1 RANK_LOST "$FIELDS" "3 tutti 1 0 ncclRecv"
}

argument() {
    begin a $'init=x\nPRIORITY=0' send=7 await=end
    logged 0 BAD_ARGUMENT "$FIELDS" "3 tutti 0 null ncclSend" &&
        same "$(query entry '$_->{MESSAGE} =~ /comm "(.*)"/')" 'x?PRIORITY=0'
}

init_wait() {
    TUTTI_STALL_REPORT=1 NCCL_DEBUG=loud start a 0 2 init && processes=("${pids[@]}")
    logged 0 SETTING_IGNORED 'PRIORITY TUTTI_COMM' '4 null' &&
        logged 0 INIT_WAIT 'PRIORITY TUTTI_PEER' '4 null' TUTTI_RANK=0
}

# The second job's entry shows that the journal has got past the first.
switched_off() {
    TUTTI_JOURNAL=0 start a 0 1 init send=7 await=end
    soon says 0 'peer is 7' && start a 0 1 init send=7 await=end && processes=("${pids[@]}") &&
        logged 1 BAD_ARGUMENT PRIORITY 3 && same "$(journal "_PID=${pids[0]}")" ""
}

catalog() {
    same "$(journalctl --list-catalog | wc -l)" "$(grep -c '^ *X(' "$TUTTI_SRCDIR/src/util/message.h")"
}

journal_start || { echo "Bail out! journald does not start: $(cat /run/journald.log)" && exit 1; }
check "journalctl reads the catalog" catalog
job "a mismatch" mismatch 'a a'
job "a stall, its catalog entry, and a lost rank, over TCP" stall_and_loss 'a b'
job "a bad argument, and a name that stays text" argument
job "warnings before and in init" init_wait
job "TUTTI_JOURNAL=0" switched_off
if configured HAVE_CUDA; then
    job "GPU ranks: a mismatch over TCP" on_model mismatch 'a b' gpu
    job "a stall and a lost rank" on_model stall_and_loss 'a a' gpu
else
    skip "GPU ranks" "built without CUDA"
fi
done_testing
