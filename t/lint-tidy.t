#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Runs clang-tidy on all that the build compiles, with the build's own flags. The kernels come in
# through the test driver, which compiles them as C++. A pass is remembered until its input changes.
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
    make -n V=1 CC=@cc CXX=@cc "${new[@]}" all-am check-programs |
        sed -En 's/ &&\\$//; s/.*@cc (.*) -MT .* -c -o ([^ ]+) (.*)/\2 \3 \1/p' >"$scratch/compilations"
}

# tidy SOURCE FLAG...
tidy() {
    local source=$1 config=$TUTTI_SRCDIR/.clang-tidy key
    shift
    key=$({ echo "$@" && cat "$config" && "$TUTTI_TEST_CC" "$@" -E -CC -dD "$source"; } | sha256sum) ||
        return
    key=lint/${key%% *}
    [ -e "$key" ] && return
    clang-tidy-14 --quiet --config-file="$config" "$source" -- "$@" \
        -Wno-unknown-warning-option -Wno-ignored-optimization-argument && : >"$key"
}

if linter clang-tidy-14; then
    check "make lists the compilations" compilations
    check "the library's are among them" grep -q '^src/api/' "$scratch/compilations"
    while read -r object words <&3; do
        eval "check 'clang-tidy: $object' tidy $words"
    done 3<"$scratch/compilations"
fi
done_testing
