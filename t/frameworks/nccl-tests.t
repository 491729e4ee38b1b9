#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The programs of NVIDIA's nccl-tests, built with MPI=1, on four processes: plain, in graphs, and with
# both kinds of registration. Arguments, such as all_reduce, choose among the programs.
# shellcheck source=t/frameworks/common.sh
. "$(dirname "$0")/common.sh"

programs=${TUTTI_TEST_NCCL_TESTS-}
[ -n "$programs" ] || skip_all "TUTTI_TEST_NCCL_TESTS names no build of nccl-tests"
need_gpu
[ "$(nvidia-smi -L | grep -c '^GPU')" -ge 4 ] || export NCCL_TESTS_DEVICE=0
use_mpi
export NCCL_DEBUG=INFO
output=$(mktemp)
trap 'rm "$output"' EXIT
count=0
failed=0

# passes PROGRAM OPTION...: every point has been checked and is right, and Tutti has served all ranks.
passes() {
    program=$1
    shift
    timeout -k 2 "$deadline" mpirun -n 4 "$TUTTI_BUILDDIR/src/cmd/tutti" run -- \
        "$program" -c 1 -n 2 -w 1 "$@" >"$output" 2>&1 </dev/null &&
        grep -q '^# Out of bounds values *: 0 OK' "$output" &&
        [ "$(grep -c 'nranks 4 .* path .* - Init COMPLETE' "$output")" = 4 ] &&
        points=$(awk '$1 ~ /^[0-9]+$/ && $1 > 0 && $(NF - 4) == "0"' "$output" | grep -c .)
}

[ $# -gt 0 ] || set -- '*'
for pattern; do
    # shellcheck disable=SC2231 # it is a pattern
    for program in "$programs"/${pattern}_perf; do
        for options in '-d all -o all -b 72 -e 5M -f 256' '-G 2 -b 72 -e 40M -f 8' \
            '-R 1 -b 72 -e 40M -f 8' '-R 2 -b 72 -e 40M -f 8'; do
            count=$((count + 1))
            # shellcheck disable=SC2086 # they are several
            if passes "$program" $options; then
                echo "ok $count - ${program##*/} $options: $points points"
                continue
            fi
            failed=1
            echo "not ok $count - ${program##*/} $options"
            awk '!/NCCL INFO|^#  Rank/ && !(NF > 11 && $(NF - 4) == "0" && $NF ~ /^(0|N.A)$/)' "$output" |
                tail -n 25 | sed 's/^/#   /'
        done
    done
done
echo "1..$count"
exit $failed
