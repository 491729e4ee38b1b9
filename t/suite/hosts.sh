# SPDX-License-Identifier: BSD-3-Clause
# Hosts for the suite's -N: network namespaces on one bridge, which end with the script.
# shellcheck shell=sh

PATH=$PATH:/usr/sbin:/sbin

# isolate [OPTION...]: starts the script again in a mount and a network namespace of its own, and in
# any others that these options of unshare ask for.
# shellcheck disable=SC2120 # the options are optional
isolate() {
    [ "${TUTTI_TEST_ISOLATED-}" != "$0" ] || return 0
    command -v ip >/dev/null || skip_all "ip is not installed"
    for user in '' --map-root-user; do
        # shellcheck disable=SC2086 # an option or none
        if refusal=$(unshare $user --mount --net "$@" sh -ec 'mount -t tmpfs none /run
            ip netns add probe
            ip link add switch type bridge
            ip link add port type veth peer name net0 netns probe' 2>&1); then
            # An exec runs no trap.
            ! command -v scratch_remove >/dev/null || scratch_remove
            TUTTI_TEST_ISOLATED=$0 exec unshare $user --mount --net "$@" "$0"
        fi
    done
    skip_all "cannot make namespaces: $(echo "$refusal" | head -n 1)"
}

# host_setup NUMBER COUNT: what ip must do inside a host. Neighbours are fixed because the kernel
# learns only 1,024 of them for all namespaces together, which 33 hosts exceed.
host_setup() {
    echo "link set lo up"
    printf 'link set net0 address 02:00:00:00:00:%02x addrgenmode none\n' "$1"
    echo "address add 192.0.2.$(($1 + 1))/24 dev net0"
    echo "link set net0 up"
    other=0
    while [ "$other" -lt "$2" ]; do
        [ "$other" = "$1" ] ||
            printf 'neighbour add 192.0.2.%d lladdr 02:00:00:00:00:%02x dev net0\n' \
                $((other + 1)) "$other"
        other=$((other + 1))
    done
}

# use_hosts COUNT: makes host0, host1 and so on. Each has 192.0.2.(1 + its number) on net0.
# Call it first, as it starts the script again.
use_hosts() {
    isolate
    mount -t tmpfs none /run
    ip link add switch up type bridge
    hosts=$(seq 0 $(($1 - 1)))
    for host in $hosts; do
        ip netns add "host$host"
        ip link add "port$host" up master switch type veth peer name net0 netns "host$host"
        host_setup "$host" "$1" | ip -netns "host$host" -batch -
    done
    # The kernel may take a second to see that a link is up.
    patience=100
    for host in $hosts; do
        until ip -netns "host$host" link show net0 | grep -q 'state UP' &&
            ip -details link show "port$host" | grep -q 'state forwarding'; do
            [ $((patience -= 1)) -gt 0 ] || { echo "Bail out! host$host has no link" && exit 1; }
            sleep 0.1
        done
    done
}
