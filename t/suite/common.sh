# SPDX-License-Identifier: BSD-3-Clause
# What the scripts that run the suite share. They need only a build tree, which may have moved.
# shellcheck shell=sh
set -eu

TUTTI_BUILDDIR=$(cd "${TUTTI_BUILDDIR:-.}" && pwd)
LD_LIBRARY_PATH=$TUTTI_BUILDDIR/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
NCCL_CONF_FILE=/dev/null
export TUTTI_BUILDDIR LD_LIBRARY_PATH NCCL_CONF_FILE

deadline=${TUTTI_TEST_DEADLINE:-60}

case ${TUTTI_TEST_LEVEL:=${TUTTI_TEST_SANITIZER:+quick}} in
'' | full) quick=false ;;
quick) quick=true ;;
*) echo "Bail out! TUTTI_TEST_LEVEL is '$TUTTI_TEST_LEVEL', but must be full or quick" && exit 1 ;;
esac

is_quick() {
    $quick
}

# thinning N: the same, or more at the quick level.
thinning() {
    if is_quick; then echo $(($1 * 8)); else echo "$1"; fi
}

# sampling N: the same, or 1 at the full level.
sampling() {
    if [ "$TUTTI_TEST_LEVEL" = full ]; then echo 1; else echo "$1"; fi
}

skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

use_test_driver() {
    [ -e "$TUTTI_BUILDDIR/t/cuda/.libs/libcuda.so.1" ] || [ -n "${TUTTI_TEST_CUDA_HOME-}" ] ||
        skip_all "this build has no CUDA"
    LD_LIBRARY_PATH=$TUTTI_BUILDDIR/t/cuda/.libs:$LD_LIBRARY_PATH
    unset CUDA_VISIBLE_DEVICES
    # AddressSanitizer would map a second stack for every thread of every kernel.
    export ASAN_OPTIONS="detect_stack_use_after_return=0:${ASAN_OPTIONS-}"
}

# suite ARGUMENT...: becomes the suite, under TUTTI_TEST_WRAPPER if that is set.
suite() {
    # shellcheck disable=SC2086 # the wrapper is a command line
    exec ${TUTTI_TEST_WRAPPER-} "$TUTTI_BUILDDIR/t/suite/suite" -s "${TUTTI_TEST_SEED:-1}" \
        -d "$deadline" "$@"
}
