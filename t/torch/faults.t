#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# PyTorch jobs in which a rank is killed, differs or leaves early.
# shellcheck source=t/frameworks/common.sh
. "$(dirname "$0")/../frameworks/common.sh"

need_module torch
# A client that dies can take an MPS server with it, so these processes must not find one.
export CUDA_MPS_PIPE_DIRECTORY=/nonexistent
exec "$TUTTI_BUILDDIR/src/cmd/tutti" run -- "$python" "$(dirname "$0")/faults.py" "$@"
