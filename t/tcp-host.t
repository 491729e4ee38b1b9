#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on host ranks, over TCP between network namespaces.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"
# shellcheck source=t/suite/hosts.sh
. "$(dirname "$0")/suite/hosts.sh"

if is_quick; then use_hosts 5; else use_hosts 40; fi
export NCCL_IB_DISABLE=1
if is_quick; then
    suite -N host -P tcp -t 16 -k 2 -H 0,1,1,0 4x1x1 '!vast' '!*/large' '!*/sizes' '!bits/simd-*' \
        '!members/*' '!fatal/shrink-*' \
        -H 0,1 2x2x1 first 'group/*' 'comm/*' 'hosts/*' random/mixed 'failure/peer-*' \
        members/revoke members/shrink-inner \
        2x1x2 group/mixed group/communicators 'hosts/*' \
        -k 1 -H 0-4 5x1x1 ranks/5
fi
# Cases of two or three ranks need the first ranks on different hosts.
suite -N host -P tcp -t 4 -H 0,1 4x1x1 '!vast' \
    -t 6 -k "$(sampling 3)" -H 0,0,1,1 4x1x1 '!vast' '!failure/*' '!settings/*' '!bits/simd-*' \
    '!members/*' '!abort/*' '!consumers/*' '!sided/*' \
    -H 0,1,1 3x1x1 '!vast' '!bits/simd-*' '!failure/stall-*' '!members/*' '!abort/*' \
    -H 0-3 4x1x1 '!vast' '!bits/simd-*' '!failure/stall-*' '!members/*' '!abort/*' '!sided/*' \
    -t 12 -H 0,1 2x2x1 'random/*' 'group/*' 'comm/*' 'hosts/*' 'failure/mismatch-*' \
    2x1x2 'random/*' 'group/*' 'comm/*' 'hosts/*' \
    -k 1 -r 5 -H 0,0,0,1,1 5x1x1 'hosts/*' '*/thresholds' random/mixed \
    -r 6 -H 0-5 6x1x1 '*/small' '*/roots' '*/thresholds' 'bits/*16' group/ragged random/mixed \
    -r 4 -t 4 -H 0-4 9x1x1 'ranks/[5-9]' fatal/shrink-two-killed \
    -H 0,1 17x1x1 'ranks/17*' \
    -t 12 -H 0-39 40x1x1 ranks/33 ranks/40 \
    -H 0-33 35x1x1 ranks/35
