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

# Lets Open MPI run as root and on few cores, and keeps all traffic on loopback.
use_mpi() {
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 \
        OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1 \
        OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_rmaps_base_oversubscribe=1 \
        NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1
}

# supervise SCRIPT [OPTION...] [CASE...]
supervise() {
    exec "$python" "$(dirname "$0")/supervise.py" "$@"
}
