# SPDX-License-Identifier: BSD-3-Clause
# What the scripts that run on Soft-RoCE share. Each boots one guest, and runs all its checks there.
# shellcheck shell=bash
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
PATH=$PATH:/usr/sbin:/sbin

verbs=$TUTTI_BUILDDIR/t/verbs
export NCCL_CONF_FILE=/dev/null NCCL_SOCKET_IFNAME=lo LD_LIBRARY_PATH=$TUTTI_BUILDDIR/.libs

in_guest() {
    [ -e /run/vm-guest ]
}

require_emulator() {
    local lack
    [ -e "$verbs/job" ] || skip_all "this build has no verbs"
    lack=$("$TUTTI_SRCDIR/t/verbs/rxe-vm" --check 2>&1) || skip_all "$lack"
}

# use_guest DEVICES: runs the script again in the guest, and returns only there.
use_guest() {
    in_guest && return
    require_emulator
    "$TUTTI_SRCDIR/t/verbs/rxe-vm" --devices "$1" -- "$0"
    exit
}

# with_shim COMMAND...
with_shim() {
    LD_PRELOAD=$verbs/.libs/shim.so ASAN_OPTIONS=verify_asan_link_order=0 "$@"
}

# on_gpus COMMAND...: its ranks use the test driver.
on_gpus() {
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$TUTTI_BUILDDIR/t/cuda/.libs with_shim "$@"
}

# check_gpu NAME COMMAND...
check_gpu() {
    if [ -n "$TUTTI_TEST_CUDA_HOME" ]; then
        check "$1" on_gpus "${@:2}"
    else
        skip "$1" "this build has no CUDA"
    fi
}

# A line for each device: its number, and the packets that it has received.
packets() {
    (cd /sys/class/infiniband && grep -H . rxe*/ports/1/hw_counters/rcvd_pkts) |
        sed 's/^rxe//; s,/.*:, ,' | sort -n
}

# carries DEVICES COMMAND...: the command succeeds, and just these devices get more than a few
# packets, while TCP carries less than they do.
carries() {
    local tcp=/sys/class/net/lo/statistics/tx_bytes before sent
    before=$(packets) sent=$(<$tcp)
    "${@:2}" || return
    sent=$(($(<$tcp) - sent))
    same "$(paste <(echo "$before") <(packets) | awk -v tcp="$sent" '
        $4 - $2 > 32 { printf "%s%s", gap, $1; gap = " "; all += $4 - $2 }
        END { if (all && tcp > 1024 * all) printf ", but TCP carried %d bytes", tcp }')" "$1"
}

# job RANK...: runs job.c, and keeps what it prints.
job() {
    local status=0
    "${job_prefix[@]}" "$verbs/job" "$@" >"$scratch/output" 2>&1 || status=$?
    cat "$scratch/output"
    return "$status"
}
job_prefix=()

# said COUNT PATTERN: so many lines of the last job match.
said() {
    same "$(grep -Ec -- "$2" "$scratch/output")" "$1" || ! echo "lines that match: $2"
}

# takes PATH WARNING RANK...: the job succeeds, all on that path, with that one warning or none.
takes() {
    job "${@:3}" && said $(($# - 2)) "^rank [0-9]+: $1(, registered)?\.$" || return
    if [ -z "$2" ]; then said 0 WARN; else said 1 WARN && said 1 "WARN.*$2"; fi
}

# fails TEXT RANK...: every rank fails, and says that.
fails() {
    job "${@:2}"
    same $? $(($# - 1)) && said $(($# - 1)) "ncclCommInitRank.*$1"
}
