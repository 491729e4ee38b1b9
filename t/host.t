#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on host ranks.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

if is_quick; then
    suite -t 8 -k 2 4x1x1 '!vast' '!*/large' '!members/*' '!abort/*' \
        -t 16 1x4x1 '!vast' '!*/large' '!*/sizes' '!failure/stall-*' \
        -k 1 1x1x3 first 'group/*' 'comm/*' random/mixed \
        1x9x1 ranks/9 \
        -r 8 1x8x1 'comm/*-cycles' comm/split-halves \
        -r 2 -k 2 1x2x1 'allreduce/*' 'broadcast/*' 'random/*' '!*/large'
fi
suite 4x1x1 \
    -t 3 -k "$(sampling 2)" 1x4x1 '!vast' '!members/*' '!abort/*' \
    1x1x4 '!vast' \
    2x2x1 'random/*' 'group/*' 'comm/*' \
    2x1x2 'random/*' 'group/*' 'comm/*' \
    -k 1 2x1x2 comm/nonblocking \
    -t 1 17x1x1 'ranks/*' \
    -t 3 1x17x1 'ranks/*' \
    1x1x17 'ranks/*' \
    -r 2 2x1x1 '*reduce*/*' 'broadcast/*' '*gather/*' 'scatter/*' 'alltoall/*' 'protocol/*' \
    'premulsum/*' 'group/*' 'random/*'
