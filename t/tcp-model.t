#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on GPU ranks of the test driver, over TCP between network namespaces.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"
# shellcheck source=t/suite/hosts.sh
. "$(dirname "$0")/suite/hosts.sh"

if is_quick; then use_hosts 2; else use_hosts 34; fi
use_test_driver
export NCCL_IB_DISABLE=1
if is_quick; then
    suite -b model -N host -P tcp -t 24 -H 0,1,1 3x1x1 ranks/3 'group/*' 'graph/*' 'hosts/*' \
        '!hosts/*two*' comm/queries comm/registered-calls 'failure/peer-*' 'failure/abort-*' \
        'model/*leaks*' \
        -H 0,1 2x2x1 random/mixed 'stream/*' 'failure/mismatch-*count' \
        -M 1 -H 0,0,1 3x1x1 ranks/3 group/mixed comm/queries 'comm/*-cycles'
fi
# Cases of two or three ranks need the first ranks on different hosts.
# A modelled kernel polls on a processor, so only TUTTI_TEST_LEVEL=full runs every case.
if [ -z "$TUTTI_TEST_LEVEL" ]; then
    suite -b model -N host -P tcp -t 24 -k 2 -H 0,1 2x1x1 '!settings/*' '!config/*' '!hosts/*' \
        '!comm/registered-nccl*' '!members/*' '!sided/random-[!p]*' '!sided/random-p[oi]*' \
        -t 48 -k 1 -H 0,0,1,1 4x1x1 sided/random-plain ranks/4 '*/thresholds' 'bits/*16' \
        'premulsum/*' hosts/near-and-far members/revoke members/shrink-waiting 'members/suspend-[gf]*' \
        -e FAKE_CUDA_PEER=denied 4x1x1 ranks/4 allreduce/large \
        -e - -H 0,1,1 3x1x1 ranks/3 '*/roots' group/mixed 'failure/mismatch-count' 'fatal/[ek]*' \
        -H 0,1 2x2x1 random/mixed graph/replay 'comm/split-*' \
        -e FAKE_CUDA_GPUS=8 -H 0-33 35x1x1 ranks/35 \
        -e - -M 1,2 -H 0,1 4x1x1 ranks/4 '*/thresholds' group/mixed comm/queries sided/random-plain \
        -M 1 -H - 3x1x1 ranks/3 'premulsum/*' comm/queries 'failure/peer-*'
fi
suite -b model -N host -P tcp -t 12 -H 0,1 4x1x1 \
    -t 24 -H 0,0,1,1 4x1x1 ranks/4 '*/thresholds' 'bits/*' random/mixed 'hosts/split-*' \
    -e FAKE_CUDA_PEER=denied 4x1x1 ranks/4 'allreduce/*' random/mixed graph/replay \
    -e - -H 0,1,1 3x1x1 ranks/3 '*/roots' 'group/*' 'premulsum/*' 'failure/mismatch-*' 'fatal/*' \
    -H 0-3 4x1x1 ranks/4 '*/thresholds' 'bits/e*' 'premulsum/*' random/mixed graph/mixed \
    -H 0,1 2x2x1 random/mixed 'stream/*' 'comm/split-*' graph/replay 'hosts/*' \
    2x1x2 group/mixed group/communicators graph/replay hosts/near-and-far \
    -H 0-4 7x1x1 'ranks/[57]' \
    -e FAKE_CUDA_GPUS=8 -H 0-33 35x1x1 ranks/35 \
    -e - -M 1,2 -H 0,1 4x1x1 'ranks/[234]' '*/thresholds' 'bits/*16' 'group/*' 'comm/*' \
    'hosts/*' random/mixed \
    -M 1 -H 0,1 2x1x1 ranks/2 random/mixed 'failure/*' \
    -H - 3x1x1 'ranks/[23]' 'premulsum/*' random/mixed comm/queries 'failure/peer-*' 'fatal/*'
