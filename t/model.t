#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on GPU ranks of the test driver.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

use_test_driver
if is_quick; then
    suite -b model -t 24 3x1x1 first 'protocol/*' 'group/*' 'graph/*' 'failure/peer-*' \
        'failure/abort-*' 'model/*leaks*' model/broken model/full-gpu \
        members/revoke members/suspend 'registered/[cfg]*[!c]' sided/random-plain sided/graph \
        1x3x1 random/short-flags 'memory/*' 'stream/*' 'comm/*' 'failure/mismatch-*count' \
        1x1x2 'group/*' graph/mixed
fi
suite -b model -t 5 4x1x1 \
    -t 8 -k "$(sampling 3)" 1x4x1 '!failure/stall-*' '!members/*' '!sided/[cr]*' '!registered/*' \
    -t 12 1x1x4 '!members/[!s]*' '!members/shrink-*' '!sided/[cr]*' '!registered/*' \
    -k 1 2x2x1 'protocol/*' random/mixed 'memory/*' model/zero-copy registered/kinds sided/relay \
    -t 4 17x1x1 'ranks/*' '!ranks/[1-4]' \
    -t 12 -e FAKE_CUDA_NVLINK=no,0-1=yes,2-3=yes 4x1x1 'bits/*16' 'bits/e*' '*/large' 'premulsum/*' \
    -t 12 -e TUTTI_STREAM_WAITS=1 3x1x1 ranks/3 '*/thresholds' 'premulsum/*' 'group/*' \
    random/mixed 'stream/*' graph/replay 'failure/mismatch-[bp]*' 'failure/peer-*' \
    'failure/abort-*-call' failure/stall-report fatal/killed-while-awaited members/revoke \
    -t 4 -e - 1x9x1 'ranks/[89]'
