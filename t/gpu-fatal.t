#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The cases that kill a rank or end a context, on real GPUs.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

# A client that dies can take an MPS server with it, so these processes must not find one.
export CUDA_MPS_PIPE_DIRECTORY=/nonexistent
suite -b gpu 3x1x1 'fatal/*'
