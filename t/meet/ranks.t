#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# How ranks meet, and fail to, on hosts that NCCL_HOSTID makes of this machine.
# shellcheck source=t/meet/common.sh
. "$TUTTI_SRCDIR/t/meet/common.sh"
export NCCL_SOCKET_IFNAME="=lo"

host_command() {
    command=(env "NCCL_HOSTID=$1")
}

# outsider HOST 'HOST...': the id is from a process that is no rank, and has its registrar retire.
outsider() {
    start "$1" 0 1 make=id idle
    succeeds "$2" take=id init sum destroy idle
}

maker_gone() {
    start a 0 1 make=id
    ends 0 $OK && start_all "$1" take=id init sum && all_end "$2"
}

# Ids from the first, a middle and the last rank.
scalable() {
    succeeds "$1" 0:make=x 3:make=y 6:make=z take=x take=y take=z init sum destroy idle
}

# mistake PATTERN 'HOST RANK RANKS'...
mistake() {
    local process words i
    start a 0 1 make=id await=over
    for process in "${@:2}"; do
        read -ra words <<<"$process"
        start "${words[@]}" take=id init
    done
    for ((i = 1; i < $#; i++)); do
        ends $i $USAGE && says $i "$1" || return
    done
    touch over && all_end $OK
}

# The registrar's process exits as soon as its init has failed, yet all learn the cause.
mistake_with_maker() {
    NCCL_DEBUG=INFO start b 3 8 take=id init
    NCCL_DEBUG=INFO start c 5 8 take=id init
    start a 0 8 make=id take=id await=go init
    soon says 0 listens && soon says 1 listens && touch go || return
    start d 0 8 take=id init
    all_end $USAGE
}

# Rank 2 never comes, so the tree falls in parts.
missing_is_reported() {
    export TUTTI_STALL_REPORT=1
    start a 0 4 "${JOB[@]}"
    start b 1 4 "${JOB[@]}"
    start b 3 4 "${JOB[@]}"
    soon says 0 'for 1 of 4 ranks: rank 2$' || return
    start a 2 4 "${JOB[@]}"
    all_end $OK
}

# departure HOST VICTIM HOW: of four ranks one never comes, and one leaves while the rest wait.
departure() {
    local rank steps
    export TUTTI_STALL_REPORT=1
    for rank in 0 1 2; do
        steps=(init)
        [ "$rank $3" != "$2 aborts" ] || steps=(abandon=now await=over)
        start "$([ $rank = 0 ] && echo a || echo "$1")" $rank 4 0:make=id take=id "${steps[@]}"
    done
    soon says 0 'for 1 of 4 ranks' || return
    if [ "$3" = aborts ]; then touch now; else kill -KILL "${pids[$2]}"; fi
    for rank in 0 1 2; do
        [ $rank = "$2" ] || ends $rank $REMOTE || return
    done
}

unfit() {
    start a 0 3 0:make=id take=id init
    start "$1" 1 3 take=id init
    TUTTI_PROTOCOL=ring start "$1" 2 3 take=id init
    ends 2 $ARGUMENT && all_end $REMOTE && says 1 'rank 2 failed: TUTTI_PROTOCOL'
}

stopped_registrar() {
    export TUTTI_STALL_REPORT=1
    start a 0 2 make=id stop take=id init sum
    soon grep -q 'State:.T' "/proc/${pids[0]}/status" || return
    start b 1 2 take=id init sum
    soon says 1 'connected, but silent' && kill -CONT "${pids[0]}" && all_end $OK
}

exit_before_split() {
    start_all 'a b a b' 0:make=id take=id init sum 0:split=2 1:split=2 2:split=2
    ends 3 $OK && all_end $REMOTE && says 0 'rank 3 '
}

# The child holds nothing of its parent's registrar, and opens its own.
forked() {
    start a 0 2 make=x fork=0 idle make=y take=x init sum destroy take=y init sum destroy idle
    start b 1 2 take=x init sum destroy take=y init sum destroy idle
    all_end $OK
}

many() {
    local list='' rank
    for ((rank = 0; rank < $1; rank++)); do
        list+=" host$((rank / 8))"
    done
    ulimit -n 1024
    succeeds "$list"
}

job "two hosts" succeeds 'a b'
job "uneven hosts, with their ranks mixed" succeeds 'a b c a a b a'
job "one rank retires its registrar" succeeds a
job "one host retires its registrar" succeeds 'a a a'
job "an id from a process that is no rank" outsider a 'a b a'
job "an id from a host that has no rank" outsider c 'a b a'
job "one host, with an id from another" outsider c 'a a a'
job "one rank, with an id from another host" outsider c a
job "one host does without the id's maker" maker_gone 'a a' $OK
job "another host is told that the maker is gone" maker_gone 'b c' $REMOTE
job "several ids from several hosts" scalable 'a a b b c c d'
job "several ids from one of the hosts" scalable 'a b b a c c a'
job "several ids on one host" scalable 'a a a a a a a'
job "a rank twice" mistake 'two callers passed rank 5' 'a 0 8' 'b 3 8' 'b 5 8' 'c 5 8' 'c 6 8'
job "different nranks" mistake 'nranks is' 'a 0 4' 'b 3 4' 'c 2 5'
job "a mistake reaches all before the maker exits" mistake_with_maker
job "a missing rank is reported, and waited for" missing_is_reported
job "a rank is killed in init" departure b 2 dies
job "a rank is killed in init, on one host" departure a 2 dies
job "the maker is killed in init" departure b 0 dies
job "the maker is killed in init, on one host" departure a 0 dies
job "a rank aborts init" departure b 1 aborts
job "a rank with a bad setting tells the others" unfit b
job "a rank with a bad setting tells the others, on one host" unfit a
job "a stopped maker is waited for" stopped_registrar
job "splits across hosts" succeeds 'a a b b c c d d e' 0:make=id take=id init split=-2 sum split=3 \
    sum destroy idle
job "a split into hosts, and of a host" succeeds 'a a a b b b c' 0:make=id take=id init split=3 \
    sum split=2 sum destroy idle
job "a rank exits before a split" exit_before_split
if [ "$TUTTI_TEST_SANITIZER" = thread ]; then
    skip "a forked child starts afresh" "ThreadSanitizer allows it no threads"
else
    job "a forked child starts afresh" forked
fi
if [ -z "$TUTTI_TEST_SANITIZER" ]; then
    job "256 ranks on 32 hosts" many 256
else
    job "24 ranks on 3 hosts" many 24
fi
done_testing
