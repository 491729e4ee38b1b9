#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Who may join a job, and what the others cost it. The jobs have a network namespace to themselves.
# shellcheck source=t/meet/common.sh
. "$TUTTI_SRCDIR/t/meet/common.sh"
isolate
ip link set lo up

host_command() {
    command=(prlimit --nofile=128 env "NCCL_HOSTID=$1")
}

secret=correct-horse-battery-staple
NAMED=(take init sum destroy)

# crowd NAME: calls all that listens here, more often than a rank has descriptors, and stays.
crowd() {
    # shellcheck disable=SC2016 # perl's variables
    perl -MSocket -e '$SIG{PIPE} = "IGNORE";
        my @doors = map { [PF_UNIX, pack_sockaddr_un("\0$_")] }
            `cat /proc/net/unix` =~ /00010000 .* @(tutti-\w+)$/mg;
        push @doors, map { [PF_INET, pack_sockaddr_in(hex, INADDR_LOOPBACK)] }
            `cat /proc/net/tcp*` =~ /:(\w+) \w+:0000 0A/g;
        @doors or die "nothing listens";
        for my $door (@doors) { for (("") x 140, ("abc", "GET / HTTP/1.1\r\n\r\n", "x" x 2000) x 5) {
            socket my $s, $$door[0], SOCK_STREAM | Socket::SOCK_NONBLOCK, 0 or last;
            connect $s, $$door[1]; syswrite $s, $_; push @held, $s } }
        open my $done, ">", $ARGV[0]; sleep 120' "$1" &
    crowds+=($!)
    soon test -e "$1"
}

# crowded 'HOST...': once while the last rank is awaited, and once before the first call.
crowded() {
    local crowds=() code=0
    ulimit -Sn "$(ulimit -Hn)"
    start_all "$1" 0:make=id take=id 2:await=early init 0:signal=up await=late sum split=-2 sum
    soon test -e id && crowd early && soon test -e up && { [ "$1" = 'a a a' ] || crowd late; } &&
        touch late && all_end $OK || code=1
    kill "${crowds[@]}"
    [ $code = 0 ] && same "$(cat log.*)" ''
}

# Rank 0 of one host has a listener of its own only once all have come, or the id's maker is gone.
crowded_leader() {
    local crowds=() code=0
    start a 0 1 make=id
    ends 0 $OK || return
    start_all 'a a' take=id 1:await=early init sum
    soon grep -q '00010000 .* @tutti-' /proc/net/unix && crowd early && all_end $OK || code=1
    kill "${crowds[@]}"
    return $code
}

# intruder SECRET HOST: it takes rank 1's place first, and the job is none the worse.
intruder() {
    export NCCL_COMM_ID=127.0.0.1:6000
    TUTTI_COMM_SECRET=$secret start a 0 2 "${NAMED[@]}"
    TUTTI_COMM_SECRET=$1 start "$2" 1 2 "${NAMED[@]}"
    ends 1 $USAGE && says 1 'TUTTI_COMM_SECRET' || return
    TUTTI_COMM_SECRET=$secret start "$2" 1 2 "${NAMED[@]}"
    all_end $OK && same "$(cat log.0)" ''
}

unlogged() {
    export NCCL_COMM_ID=127.0.0.1:6000 TUTTI_COMM_SECRET=$secret NCCL_DEBUG=TRACE NCCL_DEBUG_SUBSYS=ALL
    succeeds 'a b' "${NAMED[@]}" && says 0 'TUTTI_COMM_SECRET set by' && ! grep -q horse log.*
}

# bad_secret SECRET PATTERN
bad_secret() {
    NCCL_COMM_ID=127.0.0.1:6000 TUTTI_COMM_SECRET=$1 start a 0 2 take
    all_end $ARGUMENT && says 0 "TUTTI_COMM_SECRET.*$2" && ! grep -q horse log.0
}

spelt_differently() {
    NCCL_COMM_ID=0.0.0.0:6000 start a 0 2 "${NAMED[@]}"
    NCCL_COMM_ID=localhost:6000 start b 1 2 "${NAMED[@]}"
    all_end $OK
}

job "strays cost one host nothing" crowded 'a a a'
job "nor its first rank" crowded_leader
job "nor several hosts" crowded 'a b b'
job "NCCL_COMM_ID may name one host in several ways" spelt_differently
job "TUTTI_COMM_SECRET keeps out a rank that has none" intruder '' b
job "and one of the same host that has another" intruder "$secret." a
job "it is not logged" unlogged
job "it may not be short" bad_secret horse 'at least 16'
job "nor too long" bad_secret "$secret$(printf %300s x)" 'at most 255'
done_testing
