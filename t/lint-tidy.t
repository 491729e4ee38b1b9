#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Runs clang-tidy on every source, with the build's own flags. The kernels come in through the test
# driver, which compiles them as C++.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
cd "$TUTTI_BUILDDIR" || exit
mkdir -p lint
set -o pipefail

# Lists each compilation's object, source and flags as shell words: what make would do if every
# source were new.
compilations() {
    local top file new=()
    top=$(variable . srcdir)
    for file in $(sources '*.c' '*.cc' '*.cpp' '*.cu'); do
        new+=(-W "$top/$file")
    done
    make -n V=1 CC=%cc CXX=%cc "${new[@]}" all-am check-programs |
        sed -En 's/ &&\\$//; s/.*%cc (.*) -MT .* -c -o ([^ ]+) (.*)/\2 \3 \1/p' >"$scratch/compilations"
}

# analyse SOURCE FLAG...: with its usual budget of 225,000 nodes, the path analyser spends seconds on
# each entry point. A test is a long run of branching checks, and uses up any budget.
analyse() {
    local nodes=15000
    [[ ${1#"$TUTTI_SRCDIR"} != */t/* ]] || nodes=5000
    clang-tidy-22 --quiet --config-file="$config" "$1" -- "${@:2}" -Wno-unknown-warning-option \
        -Xclang -analyzer-config -Xclang max-nodes=$nodes
}

# tidy SOURCE FLAG...: analyses it, unless the very same input has passed before. Many sources are
# compiled again for a test, with other flags to no effect.
tidy() {
    local key
    key=$({ cat "$config" && $TUTTI_TEST_CC -E -CC -dD "$@"; } | sha256sum) || return
    key=lint/${key%% *}
    [ -e "$key" ] || { analyse "$@" && : >"$key"; }
}

# tidy_unlisted FILE: a source that a test compiles, or that belongs to another configuration.
tidy_unlisted() {
    local name="clang-tidy: $1" source=$TUTTI_SRCDIR/$1 arm=/usr/aarch64-linux-gnu/include
    if [[ $1 == *_neon.c && -d $arm ]]; then
        check "$name" analyse "$source" "${common[@]}" --target=aarch64-linux-gnu -isystem "$arm"
    elif $TUTTI_TEST_CC -fsyntax-only "${common[@]}" "$source" 2>/dev/null; then
        check "$name" tidy "$source" "${common[@]}"
    else
        skip "$name" "this configuration cannot compile it"
    fi
}

config=$TUTTI_SRCDIR/.clang-tidy
read -ra common <<<"-I. $(variable . AM_CPPFLAGS) $(variable . AM_CFLAGS)"
if linter clang-tidy-22; then
    check "make lists the compilations" compilations
    check "the library's are among them" grep -q '^src/api/' "$scratch/compilations"
    while read -r object words <&3; do
        eval "check 'clang-tidy: $object' tidy $words"
    done 3<"$scratch/compilations"
    for file in $(sources '*.c'); do
        grep -qF "$file " "$scratch/compilations" || tidy_unlisted "$file"
    done
fi
done_testing
