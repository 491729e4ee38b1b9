#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# How ranks find a way to one another, between network namespaces that no traffic leaves.
# shellcheck source=t/meet/common.sh
. "$TUTTI_SRCDIR/t/meet/common.sh"
isolate
mount -t tmpfs none /run

host_command() {
    command=(nsenter "--net=/run/netns/$1")
}

# device HOST NAME [ADDRESS]: brings it up.
device() {
    [ $# = 2 ] || ip -n "$1" address add "$3" dev "$2"
    ip -n "$1" link set "$2" up
}

# cable NAME HOST HOST [ADDRESS ADDRESS]
cable() {
    ip -n "$2" link add "$1" type veth peer name "$1" netns "$3"
    device "$2" "$1" "${@:4:1}"
    device "$3" "$1" "${@:5:1}"
}

# dead_end HOST NAME ADDRESS: a device that has a carrier, and nobody behind it.
dead_end() {
    ip -n "$1" link add "$2" type veth peer name "$1-$2" netns void
    ip -n void link set "$1-$2" up
    device "$@"
}

# dead_bridge HOST NAME ADDRESS
dead_bridge() {
    ip -n "$1" link add "$2" type bridge
    dead_end "$1" "$2p" 169.254.9.9/16
    ip -n "$1" link set "$2p" master "$2"
    device "$@"
}

for host in void dark a b c d v6a v6b lla llb; do
    ip netns add $host
    nsenter --net=/run/netns/$host sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
    [ $host = dark ] || device $host lo
done 2>/dev/null
ipv6=$(ip -n a -6 address)

# Hosts a and b list all that leads nowhere first. Only trying tells rail0 from net0.
number=0
for host in a b; do
    number=$((number + 1))
    dead_bridge $host docker0 172.17.0.1/16
    dead_bridge $host br0 192.168.7.$number/24
    dead_end $host usb0 169.254.0.$number/16
    dead_end $host same0 10.8.0.1/24
    dead_end $host rail0 10.9.0.$number/24
done
cable net0 a b 10.1.0.1/24 10.1.0.2/24
cable net0 c d 10.2.0.1/24 10.2.0.2/24
if [ -n "$ipv6" ]; then
    device c net0 fd02::1/64
    device d net0 fd02::2/64
    cable net0 v6a v6b fd01::1/64 fd01::2/64
    dead_end lla usb0 169.254.0.1/16
    dead_end llb usb0 169.254.0.2/16
    cable net0 lla llb fe80::1/64 fe80::2/64
fi

# job6 NAME COMMAND...
job6() {
    if [ -n "$ipv6" ]; then job "$@"; else skip "$1" "no IPv6"; fi
}

# offers 'HOST...' PATTERN: the job runs, and these are rank 0's addresses.
offers() {
    NCCL_DEBUG=INFO succeeds "$1" && says 0 "rank 0 listens on port [0-9]+ at $2"
}

# no_id HOST CODE PATTERN
no_id() {
    start "$1" 0 1 make=id
    all_end "$2" && says 0 "$3"
}

listening() {
    nsenter "--net=/run/netns/$1" cat /proc/net/tcp /proc/net/tcp6 2>/dev/null |
        awk '$4 == "0A" { print $2 }' | while IFS=: read -r _ port; do echo $((16#$port)); done |
        sort | xargs
}

ports_in_range() {
    export TUTTI_PORT_RANGE='5000 - 5001'
    start_all 'c c d' 0:make=id take=id init sum 0:signal=up await=over
    soon test -e up && same "$(listening c), $(listening d)" "5000 5001, 5000" || return
    touch over && all_end $OK
}

range_full() {
    export TUTTI_PORT_RANGE=5000
    start_all 'c d c' 0:make=id take=id init
    ends 2 $SYSTEM && all_end $REMOTE && says 1 'rank 2 failed: no port from 5000 to 5000 is free'
}

bad_ranges() {
    local range
    for range in 0-9 9-5 5000- 1-65536 5000,5001 many; do
        pids=()
        TUTTI_PORT_RANGE=$range no_id c $ARGUMENT 'TUTTI_PORT_RANGE is .* but must be' || return
    done
}

# While one rank is awaited, only the maker of the id listens.
one_host_ports() {
    export TUTTI_STALL_REPORT=1 TUTTI_PORT_RANGE=5000-5009
    start_all 'c c c' 0:make=id take=id 2:await=go init sum destroy idle
    soon says 0 'rank 2$' && same "$(listening c)" 5000 && touch go && all_end $OK
}

# named ADDRESS 'HOST...': rank 0 comes last, and then two more communicators follow at once.
named() {
    local once=(take init sum destroy)
    NCCL_COMM_ID=$1 succeeds "$2" 1:signal=go 0:await=go "${once[@]}" "${once[@]}" "${once[@]}" idle
}

named_by_name() {
    printf '127.0.1.1 head\n' >hosts.c
    printf '10.2.0.1 head\n' >hosts.d
    # shellcheck disable=SC2317 # start calls it
    host_command() {
        # shellcheck disable=SC2016 # for the inner shell
        command=(nsenter "--net=/run/netns/$1" unshare -m sh -c
            'mount --bind "$0" /etc/hosts && exec "$@"' "hosts.$1")
    }
    named head:6000 'c d d'
}

named_elsewhere() {
    NCCL_COMM_ID=10.2.0.2:6000 start c 0 2 take init
    all_end $USAGE && says 0 "must name an address of rank 0's host"
}

# A listener that defers its accepts and then closes leaves its caller connected to nothing. The
# rank 0 that takes over the port gives up before the usual keepalive would show that.
half_open() {
    export NCCL_COMM_ID=10.2.0.1:6000
    # shellcheck disable=SC2016 # perl's variables
    nsenter --net=/run/netns/c perl -MSocket=:all -e 'socket my $s, AF_INET, SOCK_STREAM, 0;
        setsockopt $s, IPPROTO_TCP, TCP_DEFER_ACCEPT, 30 or die;
        setsockopt $s, SOL_SOCKET, SO_REUSEADDR, 1 or die;
        bind $s, pack_sockaddr_in(6000, INADDR_ANY) and listen $s, 1 or die $!;
        select undef, undef, undef, 0.02 until -e "called"' &
    local listener=$!
    start d 1 2 take init sum destroy
    soon sh -c 'nsenter --net=/run/netns/d ss -Htn state established | grep :6000'
    touch called
    wait $listener || return
    nsenter --net=/run/netns/c timeout 30 "$TUTTI_BUILDDIR/t/meet/rank" 0 2 take init sum destroy &&
        all_end $OK
}

maker_gone() {
    start a 0 1 make=id
    ends 0 $OK || return
    start b 1 2 take=id init
    ends 1 $REMOTE && says 1 '10.9.0.1: [Nn]o .*10.1.0.1: refused' &&
        says 1 '172.17.0.1: this host has the same address'
}

no_way() {
    NCCL_SOCKET_IFNAME=lo start c 0 2 make=id await=over
    start d 1 2 take=id init
    ends 1 $SYSTEM && says 1 'cannot reach .* offers no address .*NCCL_SOCKET_IFNAME'
}

# More than the listener serves at once: silent, cut short, HTTP, and noise of a knock's length.
strays() {
    export TUTTI_PORT_RANGE=5000
    start c 0 2 "${JOB[@]}"
    soon test -e id || return
    # shellcheck disable=SC2016 # for the inner shell
    nsenter --net=/run/netns/d bash -c '
        for words in "" abc "GET / HTTP/1.1\r\n\r\n" "%01000d"; do
            for _ in {1..100}; do
                exec {fd}<>/dev/tcp/10.2.0.1/5000 && printf "$words" >&$fd || exit
            done
        done
        : >crowded
        exec sleep 120' &
    local crowd=$! code=0
    soon test -e crowded && start d 1 2 "${JOB[@]}" && all_end $OK || code=1
    kill $crowd
    [ $code = 0 ] && same "$(cat log.0 log.1)" ''
}

# The port is another job's by now, which is none the worse.
other_job() {
    export TUTTI_PORT_RANGE=5000
    start c 0 1 make=old
    ends 0 $OK && start c 0 2 "${JOB[@]}" && soon test -e id || return
    start d 1 2 take=old init
    ends 2 $REMOTE && says 2 'expects no such call' && start d 1 2 "${JOB[@]}" && all_end $OK
}

job "dead ends first, and no setting" offers 'a b a b' \
    '127.0.0.1 10.8.0.1 10.9.0.1 10.1.0.1 192.168.7.1 172.17.0.1 169.254'
job "the same port at the same address" with TUTTI_PORT_RANGE=5000 succeeds 'a b'
job6 "IPv6 only" succeeds 'v6a v6b v6b'
job6 "link-local addresses only" succeeds 'lla llb'
job "one machine with no interface up" succeeds 'dark dark dark'
job "one machine's ranks open no port" one_host_ports
job "NCCL_SOCKET_IFNAME: a prefix" with NCCL_SOCKET_IFNAME=net offers 'a b a' '10.1.0.1( fe80\S*)?$'
job "NCCL_SOCKET_IFNAME: whole names" with 'NCCL_SOCKET_IFNAME== rail, net0 ,br0,' \
    offers 'a b' '10.1.0.1 192.168.7.1( fe80\S*)*$'
job "NCCL_SOCKET_IFNAME: all but prefixes" with NCCL_SOCKET_IFNAME=^docker,same,rail,usb,br \
    offers 'a b' '127.0.0.1 10.1.0.1( fe80\S*)?$'
job "NCCL_SOCKET_IFNAME: all but whole names" with NCCL_SOCKET_IFNAME=^=lo,same0,net \
    offers 'a b' '10.9.0.1 10.1.0.1 '
job "NCCL_SOCKET_IFNAME: no match" with NCCL_SOCKET_IFNAME=eth \
    no_id c $USAGE 'NCCL_SOCKET_IFNAME is "eth".* lo 127.0.0.1, net0 10.2.0.1'
job "NCCL_SOCKET_FAMILY: IPv4" with NCCL_SOCKET_FAMILY=AF_INET offers 'c d' '127.0.0.1 10.2.0.1$'
job6 "NCCL_SOCKET_FAMILY: IPv6" with NCCL_SOCKET_FAMILY=AF_INET6 offers 'c d c' '::1 fd02::1 fe80'
job "TUTTI_PORT_RANGE holds every port" ports_in_range
job "TUTTI_PORT_RANGE is full" range_full
job "TUTTI_PORT_RANGE is malformed" bad_ranges
job "NCCL_COMM_ID: IPv4" named 10.1.0.1:6000 'a b b a'
job6 "NCCL_COMM_ID: IPv6" named '[fd01::1]:6000' 'v6a v6b v6b'
job "NCCL_COMM_ID: one host" named localhost:6000 'c c c'
job "NCCL_COMM_ID: a name that is loopback to its own host" named_by_name
job "NCCL_COMM_ID: not rank 0's host" named_elsewhere
job "a listener that closes in mid-handshake" half_open
job "a failure lists each address" maker_gone
job "no address in common" no_way
job "strays at the port" strays
job "an id of a job that is over" other_job
done_testing
