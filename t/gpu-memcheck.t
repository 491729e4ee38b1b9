#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# A few cases on real GPUs under compute-sanitizer's memcheck.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

PATH=$PATH:${TUTTI_TEST_CUDA_HOME:-/usr/local/cuda}/bin
command -v compute-sanitizer >/dev/null || skip_all "compute-sanitizer is not installed"
"$TUTTI_BUILDDIR/t/suite/suite" -b gpu 1x1x1 names/texts | grep '^1\.\.0' && exit 0

# The tool runs a process's kernels one at a time, so each rank needs a process.
TUTTI_TEST_WRAPPER="compute-sanitizer --target-processes all --error-exitcode 1
    --report-api-errors no --prefix #"
# Instrumenting the kernels takes a while.
deadline=$((4 * deadline))
suite -b gpu -t 6 3x1x1 first 'protocol/*' bits/onestep bits/staged allreduce/alignment \
    group/mixed group/self ranks/1 graph/group
