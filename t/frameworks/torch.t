#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# PyTorch, unchanged, on four processes. The arguments are those of supervise.py.
# shellcheck source=t/frameworks/common.sh
. "$(dirname "$0")/common.sh"

need_module torch
supervise torch_cases.py "$@"
