#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# ncclCommSplit beside a real MPI_Comm_split, on six ranks: GPU ranks, if there is a GPU.
TUTTI_SRCDIR=$(dirname "$0")/../..
# shellcheck source=t/frameworks/common.sh
. "$TUTTI_SRCDIR/t/frameworks/common.sh"
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
[ -z "${TUTTI_TEST_SANITIZER-}" ] || skip_all "a sanitized library needs its runtime"
echo '#include <mpi.h>' >"$scratch/probe.c"
mpicc -E "$scratch/probe.c" >/dev/null 2>&1 || skip_all "there is no mpicc with mpi.h"
set -o pipefail
use_mpi
rounds=20
[ "$TUTTI_TEST_LEVEL" != full ] || rounds=300

# splits HOSTS PATHS
splits() {
    timeout $((deadline * rounds / 10)) mpirun -n 6 "$scratch/split" "${TUTTI_TEST_SEED:-1}" $rounds \
        "$1" </dev/null | grep -E "^($2): "
}

check "the program builds" mpicc -Wall -Wextra -Werror -DTUTTI_NO_CUDA_HEADERS \
    -I"$TUTTI_SRCDIR/src/include" -o "$scratch/split" "$TUTTI_SRCDIR/t/frameworks/mpi-split.c" \
    "$TUTTI_BUILDDIR/.libs/libnccl.so.2" -Wl,-rpath,"$TUTTI_BUILDDIR/.libs" \
    -Wl,--allow-shlib-undefined
check "the same groups on one host" splits 1 'shared memory|peer access|host memory'
check "and on three" splits 3 tcp
done_testing
