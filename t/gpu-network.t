#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on real GPUs, over TCP on loopback, with NCCL_HOSTID making the hosts.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

export NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1

# Without MPS, processes that share a GPU take turns of milliseconds.
if [ -z "$TUTTI_TEST_LEVEL" ] && [ ! -e "${CUDA_MPS_PIPE_DIRECTORY:-/tmp/nvidia-mps}/control" ]; then
    suite -b gpu -P tcp -t 16 -H 0,1 2x1x1 ranks/2 comm/queries group/mixed graph/after-idleness \
        -H 0,0,1,1 4x1x1 ranks/4 graph/replay members/revoke members/suspend-graph \
        -M 1 4x1x1 ranks/4
fi
suite -b gpu -P tcp -t "$(thinning 4)" -H 0,1 2x1x1 '!fatal/*' '!vast' \
    -t "$(thinning 8)" -H 0,0,1,1 4x1x1 ranks/4 '*/thresholds' '*/large' 'bits/*' 'premulsum/*' \
    'group/*' 'graph/*' random/mixed 'hosts/split-*' hosts/near-and-far 'members/*' \
    -M 1,2 -H 0,1 4x1x1 'ranks/[234]' 'bits/*' group/mixed random/mixed comm/queries
