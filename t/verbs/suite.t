#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite over four Soft-RoCE devices, which the ranks of each host divide.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"
! is_full || export RXE_VM_TIMEOUT=${RXE_VM_TIMEOUT:-14400}
use_guest 4
export NCCL_NET=IB NCCL_NET_GDR_LEVEL=SYS

# suite ARGUMENT... -- SAMPLE...: the full level runs all cases in place of the sample, but for one
# that would take hours and one that turns GPUDirect off.
suite() {
    local arguments=(-s "${TUTTI_TEST_SEED:-1}" -d "${TUTTI_TEST_DEADLINE:-300}" -t 48)
    while [ "$1" != -- ]; do arguments+=("$1") && shift; done
    set -- "$@" comm/path
    if is_full; then set -- -- '!vast' '!settings/p2p-disable'; fi
    carries '0 1 2 3' "$TUTTI_BUILDDIR/t/suite/suite" "${arguments[@]}" "${@:2}"
}

check "host ranks, 2 + 2" suite -P verbs -H 0,1 4x1x1 -- ranks/4 'all*/thresholds' random/mixed \
    comm/{queries,registered-calls} hosts/root-runs-ahead 'failure/peer-*' \
    failure/{mismatch-count,abort-large-call} fatal/{killed-mid-transfer,early-exit} \
    campaign/{kill,abort}-00

direct=(-b model -P 'verbs, GPUDirect')
staged=(-b model -P verbs -e NCCL_NET_GDR_LEVEL=LOC)
check_gpu "GPUDirect, 2 + 2" suite "${direct[@]}" -H 0,1 4x1x1 -- ranks/4 allreduce/thresholds \
    graph/group failure/abort-large-call
check_gpu "GPUDirect, 1 + 2" suite "${direct[@]}" -H 0,1,1 3x1x1 -- ranks/3 \
    comm/{queries,registered-calls} members/suspend-graph registered/gpudirect sided/direct-plain
check_gpu "staged, 1 + 2" suite "${staged[@]}" -H 0,1,1 3x1x1 -- ranks/3 graph/group
if is_full; then
    check "host ranks, 1 + 2, so 4 rails against 2" suite -P verbs -H 0,1,1 3x1x1 --
    check "host ranks that share a process" suite -P verbs -H 0,1 2x2x1 --
    check_gpu "GPU and host ranks on each host" suite -b model -M 1,2 -H 0,1 4x1x1 --
    check "host ranks on four hosts" suite -P verbs -H 0-3 4x1x1 --
    check_gpu "GPUDirect, with ranks that share a process" suite "${direct[@]}" -H 0,1 2x2x1 --
    check_gpu "staged, 2 + 2" suite "${staged[@]}" -H 0,1 4x1x1 --
    check_gpu "a GPU host and one without" suite -b model -M 1,3 -H 0,1 4x1x1 --
fi
done_testing
