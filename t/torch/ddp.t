#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# An unchanged PyTorch DDP training, on four processes that share the GPUs.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/../suite/common.sh"

python=${PYTHON:-python3}
"$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' 2>/dev/null ||
    skip_all "$python has no PyTorch"
"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
    skip_all "PyTorch sees no GPU"

# The command alone must put Tutti in place.
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#"$TUTTI_BUILDDIR/.libs"}
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#:}
exec timeout $((2 * deadline + 60)) "$TUTTI_BUILDDIR/src/cmd/tutti" run -n 4 --grace 5 -- \
    "$python" "$(dirname "$0")/ddp.py"
