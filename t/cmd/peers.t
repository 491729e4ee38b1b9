#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# bench/host and its adaptors, with the system's Open MPI and Gloo.
# shellcheck source=t/cmd/common.sh
. "$TUTTI_SRCDIR/t/cmd/common.sh"
[ -z "${TUTTI_TEST_SANITIZER-}" ] || skip_all "the peers are not sanitized"
configured HAVE_JANSSON || skip_all "this build writes no JSON"
command -v python3 >/dev/null || skip_all "there is no python3"
echo '#include <mpi.h>' >"$scratch/probe.c"
mpicc.openmpi -E "$scratch/probe.c" >/dev/null 2>&1 || skip_all "there is no mpicc.openmpi with mpi.h"
export PYTHONDONTWRITEBYTECODE=1
host=("$TUTTI_SRCDIR/bench/host" --tutti "$tutti" --out "$scratch/results" -b 1K -e 4K "${quick[@]}")

# scores LINE OPTION...
scores() {
    exits 0 "${host[@]}" "${@:2}" && has "$out" "$1"
}

# against_mpi STATUS ARGUMENT...: three ranks, with the adaptor that bench/host has built.
against_mpi() {
    exits "$1" "${open_mpirun[@]}" -n 3 "$tutti" bench --rendezvous 127.0.0.1 -b 1K -e 1K \
        "${quick[@]}" --library "$scratch/results/openmpi.so" "${@:2}"
}

every_call() {
    against_mpi 0 all -r 1 -d int32,double -o sum,max && one_report 24 3 openmpi
}

no_bfloat16() {
    ! against_mpi 0 -d bf16 && has "$err" "MPI lacks this type"
}

check "a broadcast is scored beside Open MPI" scores "2 ranks, against openmpi: " \
    --ranks 2 --collectives broadcast --runs 2
check "also over TCP" scores "tcp, 2 ranks, against openmpi: " --tcp --ranks 2 \
    --collectives all_reduce
check "the adaptor gets every collective right" every_call
check "and refuses a type that MPI lacks" no_bfloat16
check "an unknown peer is refused" refuses "'lam' is none of" "${host[@]}" --peers lam
if is_full && [ -e /usr/include/gloo/allreduce.h ]; then
    check "the suite is scored beside Gloo" scores "against gloo: " --ranks 2 --peers gloo
else
    skip "the suite is scored beside Gloo" "it needs Gloo and TUTTI_TEST_LEVEL=full"
fi
done_testing
