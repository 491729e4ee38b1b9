#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Every kind of fault in docs/faults.md has tests, and they exist.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
[ -n "$TUTTI_TEST_CUDA_HOME" ] || skip_all "this build lacks the cases for GPU ranks"
set -f

cases=$(LD_LIBRARY_PATH=$TUTTI_BUILDDIR/.libs "$TUTTI_BUILDDIR/t/suite/suite" -n 7x1x1 '*' \
    -b model 7x1x1 '*' -H 0,1 7x1x1 '*')

exists() {
    local name
    if [[ $1 == t/* ]]; then
        [ -e "$TUTTI_SRCDIR/$1" ] || [ -e "$TUTTI_BUILDDIR/$1" ] && return
    else
        for name in $cases; do
            # shellcheck disable=SC2053 # a pattern
            [[ $name != $1 ]] || return 0
        done
    fi
    ! echo "there is no $1"
}

# has_tests NUMBER NAME...
has_tests() {
    local name
    same "$1" "$count" && [ $# -gt 1 ] || return
    for name in "${@:2}"; do
        exists "$name" || return
    done
}

while IFS='|' read -r _ number fault _ tests _; do
    # shellcheck disable=SC2086 # lists of words
    check "${fault# }" has_tests $number ${tests//[\`,]/}
done < <(grep -E '^\| [0-9]+ \|' "$TUTTI_SRCDIR/docs/faults.md")
check "there are 33 kinds" same $count 33
done_testing
