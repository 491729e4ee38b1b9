#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on real GPUs, with all ranks in one process.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

suite -b gpu -t "$(thinning 1)" 1x4x1 \
    -t "$(thinning 4)" 1x1x4 '!vast' \
    -t "$(thinning 1)" 1x17x1 'ranks/*' '!ranks/[1-4]'
