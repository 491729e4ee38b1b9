#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The ranges that a profiler is given.
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
configured HAVE_NVTX3_NVTOOLSEXT_H || skip_all "built without NVTX"

ranges() {
    # shellcheck disable=SC2086 # several words
    $TUTTI_TEST_CC $TUTTI_TEST_CUDA_CPPFLAGS -shared -fPIC -o profiler.so \
        "$TUTTI_SRCDIR/t/operator/profiler.c" || return
    export NVTX_INJECTION64_PATH=$PWD/profiler.so
    start_all 'a a' init sum=3 0:send=1 1:receive=0 init sum=1
    all_end 0 && same "$(sed 's/NCCL:nccl//g' log.1)" \
        'CommInit:0()AllReduce:12()Recv:20()CommInit:0()AllReduce:4()AllReduce:4()GroupEnd:0()'
}

job "init, calls and groups" ranges
done_testing
