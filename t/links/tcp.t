#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Jobs whose TCP connections break. The cases mostly wait, so they run side by side.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
# shellcheck source=t/suite/hosts.sh
. "$TUTTI_SRCDIR/t/suite/hosts.sh"
# shellcheck source=t/links/common.sh
. "$TUTTI_SRCDIR/t/links/common.sh"
isolate
mount -t tmpfs none /run

unset "${!NCCL_@}" CUDA_VISIBLE_DEVICES
export LD_LIBRARY_PATH=$TUTTI_BUILDDIR/.libs NCCL_CONF_FILE=/dev/null NCCL_IB_DISABLE=1 \
    NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=NET NCCL_SOCKET_NTHREADS=1 TUTTI_DEVICE=host
SYSTEM=2 REMOTE=6

# Hosts a and b, each with the address 10.N.0.(1 or 2) on netN, whose cable is aN or bN in switchN.
# The neighbours are fixed, so that a cable that leads nowhere gives only silence.
make_hosts() {
    local host net number=0
    ip netns add "$site" || return
    for net in 0 1; do ip -n "$site" link add "switch$net" up type bridge; done
    for host in a b; do
        number=$((number + 1))
        ip netns add "$site$host"
        ip -n "$site$host" link set lo up
        for net in 0 1; do
            ip -n "$site" link add "$host$net" up master "switch$net" type veth \
                peer name "net$net" netns "$site$host"
            ip -n "$site$host" -batch - <<END
link set net$net address 02:00:00:00:00:0$number addrgenmode none
address add 10.$net.0.$number/24 dev net$net
link set net$net up
neighbour add 10.$net.0.$((3 - number)) lladdr 02:00:00:00:00:0$((3 - number)) dev net$net
END
        done
    done
    eventually switches_forward
}

switches_forward() {
    [ "$(ip -n "$site" -details link show | grep -c 'state forwarding')" = 4 ]
}

on() {
    nsenter "--net=/run/netns/$site$1" "${@:2}"
}

# start_ranks HOST...
start_ranks() {
    local host
    make_hosts || return
    for host; do traffic_start $# nsenter "--net=/run/netns/$site$host"; done
}

runs() {
    start_ranks "$@" && goes_on
}

# cut NET... and mend NET...: the switch drops all, and no host sees a cable go.
cut() {
    for net; do ip -n "$site" link set "b$net" nomaster; done
}

mend() {
    for net; do ip -n "$site" link set "b$net" master "switch$net"; done
}

# reset HOST: ends all its connections, as a firewall that has lost its state would.
reset() {
    on "$1" ss --tcp --kill state established >/dev/null 2>&1
}

case_resets() {
    local i hosts=(a b) times=12
    ! is_full || times=300
    RANDOM=${TUTTI_TEST_SEED:-1}
    TRAFFIC_REST=0 runs "$@" || return
    for ((i = 0; i < times; i++)); do
        reset "${hosts[RANDOM % 2]}"
        # Some hit the connections that replace those of the last.
        ((RANDOM % 3 == 0)) || glance=0.01 goes_on 1 || return
    done
    finishes && logged 'WARN.*TCP to rank . at 10.* broke \(.*\), and has resumed at 10'
}

case_gpu_resets() {
    export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$TUTTI_BUILDDIR/t/cuda/.libs TUTTI_DEVICE=gpu
    TRAFFIC_MOST=131072 case_resets a b
}

# A reset seldom comes between two parts of a splice, unless one is under way most of the time.
case_spliced_resets() {
    TRAFFIC_MOST=8388608 TRAFFIC_REPEATS=8 case_resets a b
}

bytes_sent() {
    on a cat /proc/net/dev | awk -v name="net$1:" '$1 == name { print $10 }'
}

case_interface() {
    local before
    runs a b && on a ip link set net0 down && goes_on || return
    logged 'WARN.*TCP to rank 1 at 10.0.0.2 broke .*resumed at 10.1.0.2' 0 || return
    on a ip link set net0 up
    eventually logged 'TCP to rank 1 has returned from 10.1.0.2 to 10.0.0.2' 0 &&
        eventually logged 'TCP to rank 0 has returned from 10.1.0.1 to 10.0.0.1' 1 || return
    before=$(bytes_sent 0)
    goes_on 10 && [ $(($(bytes_sent 0) - before)) -gt 100000 ] && finishes
}

unreachable='has been unreachable.* for [0-9]+ s.*10.[01].0.[12]: .*; 10.[01].0.[12]: '

case_outage() {
    runs a b && cut 0 1 && eventually logged "WARN.*rank .*$unreachable" || return
    mend 1
    goes_on && finishes
}

case_dead_host() {
    TUTTI_LINK_TIMEOUT=2 runs a b && cut 0 1 && rank_ends 0 $SYSTEM && rank_ends 1 $SYSTEM &&
        logged "cannot finish.*rank 1.*$unreachable" 0 && logged TUTTI_LINK_TIMEOUT 0
}

case_stopped() {
    TUTTI_LINK_TIMEOUT=1 runs a b && kill -STOP "${pids[1]}" && sleep 2 && reset a && sleep 5 &&
        kill -CONT "${pids[1]}" && goes_on && finishes && ! logged unreachable
}

case_killed() {
    runs a b && cut 0 && goes_on && kill -KILL "${pids[1]}" && rank_ends 1 137 &&
        rank_ends 0 $REMOTE && logged 'rank 1.*was killed' 0
}

# The sender is done as soon as its kernel has the message, and goes on to destroy and to exit.
case_last_word() {
    touch encore stop
    start_ranks a b &&
        eventually test -e ready -a -e ready.0 && cut 0 1 && touch go &&
        eventually test -e done.0 && sleep 0.5 && [ ! -e 'done' ] && mend 1 && finishes
}

names=() jobs=()

# begin NAME COMMAND...
begin() {
    local site=site${#jobs[@]}
    in_folder "${@:2}" >"$scratch/$site" 2>&1 &
    names+=("$1") jobs+=($!)
}

outcome() {
    cat "$scratch/site$1"
    return "$2"
}

if sed -n 's/^CONFIG_INET_DIAG_DESTROY=//p' "/boot/config-$(uname -r)" <(zcat /proc/config.gz) \
    2>/dev/null | grep -q y; then
    begin "connections are reset again and again" case_resets a b a
    if [ -n "$TUTTI_TEST_CUDA_HOME" ]; then
        begin "so are those of GPU ranks" case_gpu_resets
    else
        skip "so are those of GPU ranks" "this build has no CUDA"
    fi
    ! is_full || begin "and those that are busy with long messages" case_spliced_resets
    begin "a stopped rank is no error, even if its connections are reset" case_stopped
else
    skip "connections are reset" "this kernel is not known to let ss end a connection"
fi
begin "an interface goes down, another takes over, and traffic returns" case_interface
begin "a host that cannot be reached is named, and waited for" case_outage
begin "until TUTTI_LINK_TIMEOUT" case_dead_host
begin "a rank that is killed on the second path is named" case_killed
begin "ncclCommDestroy sees a last message through an outage" case_last_word
for i in "${!jobs[@]}"; do
    wait "${jobs[i]}"
    check "${names[i]}" outcome "$i" $?
done
done_testing
