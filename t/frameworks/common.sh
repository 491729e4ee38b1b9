# SPDX-License-Identifier: BSD-3-Clause
# What the tests of programs that were built for NCCL share.
# shellcheck shell=sh source=t/suite/common.sh
. "$(dirname "$0")/../suite/common.sh"

# The command alone must put Tutti in place.
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#"$TUTTI_BUILDDIR/.libs"}
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#:}
export PYTHONDONTWRITEBYTECODE=1
python=${PYTHON:-python3}

need_gpu() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip_all "nvidia-smi shows no GPU"
}

need_module() {
    "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))" 2>/dev/null ||
        skip_all "$python has no module $1"
    need_gpu
}

# supervise SCRIPT [OPTION...] [CASE...]
supervise() {
    exec "$python" "$(dirname "$0")/supervise.py" "$@"
}
