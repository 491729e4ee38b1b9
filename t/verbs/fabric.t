#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The choice of link, ports and addresses, on six Soft-RoCE devices.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"
# shellcheck source=t/links/common.sh
. "$TUTTI_SRCDIR/t/links/common.sh"
use_guest 6

# both SETTINGS COMMAND...: gives the command two ranks, on a port each.
both() {
    "${@:2}" "a NCCL_IB_HCA=rxe0${1:+ $1}" "b NCCL_IB_HCA=rxe1${1:+ $1}"
}

# hiding PATH COMMAND...: the command finds that file or folder empty.
hiding() {
    local cover=/dev/null
    [ ! -d "$1" ] || cover=$(mktemp -d)
    # shellcheck disable=SC2016 # for the inner shell
    job_prefix=(unshare --mount sh -c 'mount --bind "$0" "$1" && shift && exec "$@"' "$cover" "$1")
    "${@:2}"
}

# locking KIB COMMAND...: the command runs under that ulimit -l, from which root is else exempt.
locking() {
    job_prefix=(prlimit --memlock=$(($1 * 1024)) setpriv --bounding-set -ipc_lock)
    "${@:2}"
}

# cabling SWITCH...: plugs each device, in order, into a switch.
cabling() {
    local switch port=0
    for switch; do ip link set "p$((port++))" master "sw$switch"; done
    ip neighbour flush all
}

# flows DEVICES DEVICES: starts a job of two ranks with those ports.
flows() {
    local devices rank=0
    export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=NET TRAFFIC_MOST=131072 TRAFFIC_REST=0
    for devices; do traffic_start 2 env "NCCL_HOSTID=$((rank++))" "NCCL_IB_HCA=$devices"; done
    goes_on 1
}

# has_returned DEVICE GID: rank 0 uses that again.
has_returned() {
    eventually logged "RDMA from rank 0 \(rxe$1:1, GID $2, .* works again" 0
}

# The port comes back with its address in another slot of the table.
revive_first_port() {
    ip address flush dev e0 to 10.0.0.0/8
    ip address add 10.99.0.1/24 dev e0
    ip address add 10.77.0.1/16 dev e0
    ip link set e0 up
    has_returned 0 '[02-9]'
}

# The retry count is the default, at which Soft-RoCE never gives up.
rails_fail() {
    flows rxe0,rxe1 rxe2,rxe3 && ip link set e0 down && goes_on &&
        eventually logged 'WARN.*RDMA from rank 0 \(rxe0:1.* failed: .*going on over other' 0 &&
        ip link set p2 nomaster && eventually logged 'rxe[12].* failed: no answer' &&
        carries '' goes_on && ip link set p2 master sw0 && revive_first_port &&
        has_returned 1 1 && carries '0 1 2 3' goes_on 4 && finishes
}

only_rail_fails() {
    NCCL_NET_GDR_LEVEL=SYS flows rxe0 rxe1 && logged 'verbs, GPUDirect' && ip link set e0 down &&
        goes_on 4 && logged 'WARN.*going on over TCP' && revive_first_port &&
        carries '0 1' goes_on && finishes
}

# check_faults CHECK NAME CASE: leaves the network as it was, whatever happens.
check_faults() {
    glance=0.3 "$1" "$2" in_folder "$3"
    ip address flush dev e0 to 10.0.0.0/8
    ip address add 10.77.0.1/16 dev e0
    ip link set e0 up
    cabling 0 0 0 0
}

unused='RDMA hardware is present but unused'
check "the link's own tests" "$verbs/link"

check "two lone ranks divide nothing, and use every port" carries '0 1 2 3 4 5' takes verbs '' a b
check "and register their buffers" said 2 registered
check "unequal numbers of ports" \
    carries '0 2 3 4' takes verbs '' 'a NCCL_IB_HCA==rxe0:1' 'b NCCL_IB_HCA=^rxe0,rxe1,rxe5'
check "the ranks of a host divide its ports" carries '0 1 2 3 4 5' takes verbs '' \
    'a NCCL_IB_HCA=rxe0,rxe1,rxe2,rxe3 NCCL_DEBUG=INFO'{,} 'b NCCL_IB_HCA=rxe4,rxe5'
check "and open no others" eval "said 2 'rank 0 opened rxe[02]' && said 4 opened"
check "the settings of a queue pair" carries '0 1' both "$(echo NCCL_NET=ib NCCL_IB_{GID_INDEX=1,\
TC=106,SL=3,PKEY=0,TIMEOUT=40,RETRY_CNT=13,QPS_PER_CONNECTION=4,PCI_RELAXED_ORDERING=0})" \
    takes verbs ''
check "InfiniBand's LIDs, whatever the GID index" \
    with_shim carries '0 1' both 'FAKE_VERBS_LID=1 NCCL_IB_GID_INDEX=3' takes verbs ''
check "InfiniBand does not reach RoCE" with_shim takes tcp "$unused.*no kind of address in common" \
    'a NCCL_IB_HCA=rxe0 FAKE_VERBS_LID=1' 'b NCCL_IB_HCA=rxe1'

check "NCCL_NET=Socket" carries '' both NCCL_NET=Socket takes tcp ''
check "NCCL_IB_DISABLE on one rank" carries '' takes tcp '' a 'b NCCL_IB_DISABLE=1'
check "an unknown NCCL_NET" fails 'NCCL_NET is "gIB", but must be IB or Socket' a 'b NCCL_NET=gIB'
check "which one host ignores" takes 'shared memory' '' 'a NCCL_NET=gIB'{,}
check "ranks that differ in NCCL_NET" fails 'IB on rank 1.*TCP on rank 0' \
    'a NCCL_NET=Socket' 'b NCCL_NET=IB'
check "no hardware, no warning" hiding /sys/class/infiniband takes tcp '' a b
check "but NCCL_NET=IB is an error" hiding /sys/class/infiniband \
    both NCCL_NET=IB fails 'NCCL_NET is IB, but .*no active RDMA port'
check "no device nodes" hiding /dev/infiniband takes tcp "$unused.*/dev/infiniband" a b
check "which TUTTI_STRICT makes an error" hiding /dev/infiniband \
    fails 'TUTTI_STRICT.*/dev/infiniband' a 'b TUTTI_STRICT=1'
check "no library" hiding "$(ldd "$verbs/.libs/shim.so" | awk '/libibverbs/ {print $3}')" \
    takes tcp "$unused.*install rdma-core" a b
check "a name that matches no port" takes tcp "$unused.*rank 1.*NCCL_IB_HCA" a 'b NCCL_IB_HCA==rxe'
check "an empty GID slot" both NCCL_IB_GID_INDEX=3 takes tcp "$unused.*NCCL_IB_GID_INDEX"
check "a P_Key beyond the table" both 'NCCL_NET=IB NCCL_IB_PKEY=9' fails NCCL_IB_PKEY
check "a low ulimit -l" locking 64 \
    both '' takes tcp "$unused.*ulimit -l is 64 KiB.*needs about [0-9]+ KiB.*memlock"

staged='GPUDirect RDMA is unused'
near="HWLOC_XMLFILE=$TUTTI_SRCDIR/t/verbs/topology.xml CUDA_VISIBLE_DEVICES"
far=NCCL_NET_GDR_LEVEL=SYS
if configured HAVE_HWLOC; then
    check_gpu "GPUs take the NICs on their switches" \
        carries '1 3 4' takes 'verbs, GPUDirect' '' "a $near=0" "b $near=1"
    check_gpu "NCCL_NET_GDR_LEVEL leaves out a NIC that is too far" \
        takes verbs '' "a NCCL_IB_HCA=rxe1 NCCL_NET_GDR_LEVEL=PXB $near=0" \
        "b NCCL_NET_GDR_LEVEL=LOC $near=1"
fi
check_gpu "without a topology, GPUs stage" both '' takes verbs "$staged.*NCCL_NET_GDR_LEVEL=SYS"
check_gpu "a NIC that refuses the dmabuf" both "$far FAKE_VERBS_GPU=plain" \
    takes 'verbs, GPUDirect' ''
check_gpu "a driver that gives none" both "$far FAKE_CUDA_FAIL=cuMemGetHandleForAddressRange" \
    takes verbs "$staged.*the driver gave none.*nvidia-peermem"
check_gpu "writes that never reach the GPU" both "$far FAKE_VERBS_GPU=lossy" \
    takes verbs "$staged.*did not read back"

check_faults check_gpu "GPUDirect goes on over TCP, and returns at a new GID" only_rail_fails
if is_full || [ -z "$TUTTI_TEST_CUDA_HOME" ]; then
    check_faults check "a port goes down, another falls silent, and both come back" rails_fail
fi

ip link add sw1 up type bridge mcast_snooping 0
ip link add sw2 up type bridge mcast_snooping 0
left='a NCCL_IB_HCA=rxe0,rxe1'
right='b NCCL_IB_HCA=rxe2,rxe3'
cabling 0 1 1 0
check "crosswise cables" carries '0 1 2 3' takes verbs '' "$left" "$right"
cabling 0 1 0 1
check "rails that do not reach one another" \
    carries '0 1 2 3' takes verbs '' "$left"{,} "$right"{,}
cabling 0 1 0 2
check "one dead rail" carries '0 2' takes verbs 'rxe1.*fewer rails' "$left" "$right"
! is_full || check "which TUTTI_STRICT on one rank forbids" \
    fails 'TUTTI_STRICT.*a rail is lost' "$left" "$right TUTTI_STRICT=1"
cabling 0 1
check "no cable" both '' takes tcp "$unused.*rxe0:1, GID 1, 10.77.0.1.*10.77.0.2"
ip neighbour replace 10.77.0.2 dev e0 lladdr "$(</sys/class/net/e1/address)"
ip neighbour replace 10.77.0.1 dev e1 lladdr "$(</sys/class/net/e0/address)"
check "a path that loses every packet" both 'NCCL_NET=IB NCCL_IB_GID_INDEX=1' fails 'no answer'

# The usable GID is in slot 7 of one table and 11 of the other, after gaps and decoys.
for port in 4:7 5:11; do
    for ((slot = 2; slot < ${port#*:}; slot++)); do
        ip address add "10.${port%:*}.$slot.1/24" dev "e${port%:*}"
    done
    ip address add "fd00:77::${port%:*}/64" dev "e${port%:*}"
done
sleep 0.5
ip address flush dev e4 to 10.77.0.0/16
ip address flush dev e4 to 10.4.4.0/22
ip address flush dev e5 to 10.77.0.0/16
ip address flush dev e5 to 10.5.4.0/22
check "sparse tables, with only IPv6 in common" carries '4 5' takes verbs '' \
    'a NCCL_IB_HCA=rxe4 NCCL_DEBUG=INFO' 'b NCCL_IB_HCA=rxe5'
check "and no decoy was tried" said 0 'RDMA from'
done_testing
