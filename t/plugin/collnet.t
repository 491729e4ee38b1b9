#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite with the strict plugin's switch, whose tally shows what went through it.
# shellcheck source=t/plugin/common.sh
. "$TUTTI_SRCDIR/t/plugin/common.sh"
export NCCL_COLLNET_ENABLE=1

# switches REDUCERS MOVERS VERSION ARGUMENT... -- CASE...: the first devices have all-reduced, and the
# second have all-gathered and reduce-scattered.
switches() {
    local reducers=$1 movers=$2 arguments=()
    shift 2
    while [ "$1" != -- ]; do arguments+=("$1") && shift; done
    set -- comm/queries {allreduce,allgather,reducescatter}/thresholds "${@:2}"
    ! is_full || set -- '!vast' '!settings/p2p-disable'
    suite "${arguments[0]}" -t 24 -P "plugin+CollNet${direct-}" "${arguments[@]:1}" "$@" &&
        same "$(tallied all-reduce)" "$reducers" && same "$(tallied all-gather)" "$movers" &&
        same "$(tallied reduce-scatter)" "$movers"
}

many='0 63 64 127 199'
STRICT_DEVICES=200 STRICT_FAST=${many// /,} check "5 of 200 devices, on two hosts of five ranks" \
    switches "$many" "$many" 12 -H 0,1 -r 10 10x1x1 --
check "version 8, on three hosts of one rank" switches 0 0 8 -H 0-2 3x1x1 -- 'bits/*16' 'premulsum/*' \
    'failure/mismatch-*' fatal/killed-mid-transfer
check "version 9, where the ranks of a host share a device" switches 0 '' 9 -H 0,1 4x1x1 --
STRICT_DEVICES=4 check "version 10, on hosts of two and three ranks" \
    switches '0 1' '' 10 -H 0,1,1,0,1 -r 5 5x1x1 --
STRICT_ONLY_ALL_REDUCE=1 check "version 11, with only all-reduce" switches 0 '' 11 -H 0,1 2x1x1 -- \
    failure/peer-'*'
direct=', GPUDirect' STRICT_MEMORY=7 STRICT_DEVICES=2 check_gpu "GPU ranks, with GPUDirect" \
    switches '0 1' '0 1' 12 -b model -H 0,1 4x1x1 -- members/suspend-graph
if is_full; then
    FAKE_CUDA_NVLINK=no,0-1=yes,2-3=yes check_gpu "GPU ranks in pods, which share a device" \
        switches 0 '' 10 -b model -H 0,0,0,0,1,1,1,1 -r 8 8x1x1 --
fi
check_gpu "GPU ranks, staged" switches 0 0 11 -b model -H 0,1 2x1x1 --
done_testing
