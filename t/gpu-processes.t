#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on real GPUs, with a process for each rank.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

# Without MPS, processes that share a GPU take turns of milliseconds.
if [ -z "$TUTTI_TEST_LEVEL" ] && [ ! -e "${CUDA_MPS_PIPE_DIRECTORY:-/tmp/nvidia-mps}/control" ]; then
    suite -b gpu -t 16 4x1x1 '!fatal/*' '!vast' 9x1x1 ranks/9
fi
suite -b gpu -t "$(thinning 1)" 4x1x1 '!fatal/*' \
    -t "$(thinning 4)" 2x2x1 'protocol/*' 'random/mixed' 'group/ragged' 'graph/replay' \
    -t "$(thinning 1)" 17x1x1 'ranks/*' '!ranks/[1-4]'
