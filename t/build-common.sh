# SPDX-License-Identifier: BSD-3-Clause
# TAP output, a scratch folder and what else the tests in Bash share.
# shellcheck shell=bash
set -u

: "${TUTTI_SRCDIR:?run this through make check or t/launch}"
scratch=$(mktemp -d)
scratch_remove() {
    rm -rf "$scratch"
}
trap scratch_remove EXIT
count=0

# The tests run make themselves, and must not inherit the options of the one that started them.
unset MAKEFLAGS MFLAGS MAKELEVEL

# check NAME COMMAND...: passes if the command succeeds, and otherwise shows its output.
check() {
    local name=$1
    shift
    count=$((count + 1))
    if ("$@") >"$scratch/check.log" 2>&1; then
        echo "ok $count - $name"
    else
        echo "not ok $count - $name"
        { echo "failed: $name" && tail -n 100 "$scratch/check.log"; } | sed 's/^/# /' >&2
    fi
}

# skip NAME REASON
skip() {
    count=$((count + 1))
    echo "ok $count - $1 # SKIP $2"
}

skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

done_testing() {
    echo "1..$count"
}

# same GOT EXPECTED
same() {
    [ "$1" = "$2" ] || ! printf 'got:      %s\nexpected: %s\n' "$1" "$2"
}

# refuses TEXT COMMAND...: the command fails, and its output has the text.
refuses() {
    local text=$1 output
    shift
    if output=$("$@" 2>&1); then
        echo "it succeeded: $output"
        return 1
    fi
    [[ $output == *"$text"* ]] || ! echo "it does not say '$text': $output"
}

# soon COMMAND...: waits until it succeeds.
soon() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null; do
        [ $SECONDS -lt $deadline ] || ! echo "gave up on: $*" || return
        sleep 0.02
    done
}

is_full() {
    [ "${TUTTI_TEST_LEVEL-}" = full ]
}

# variable FOLDER NAME: prints a make variable of a configured build.
variable() {
    make -s --no-print-directory -C "$1" "print-$2" | tail -n 1
}

# configured MACRO: whether config.h defines it.
configured() {
    grep -q "^#define $1 " "$TUTTI_BUILDDIR/config.h"
}

# in_folder COMMAND...: runs a case in a folder of its own, ends the processes that it has put in
# pids, and shows their logs.
in_folder() {
    local pids=() status=0 pid
    cd "$(mktemp -d -p "$scratch")" || return
    "$@" || status=$?
    for pid in "${pids[@]}"; do
        [ -z "$pid" ] || kill -KILL "$pid"
    done
    tail -v -n 20 log.*
    return $status
}

# sources PATTERN...: prints the project's files of those names, relative to the source folder.
sources() {
    local pattern
    for pattern; do
        (cd "$TUTTI_SRCDIR" && find src t bench docs packaging -name '.?*' -prune -o -type f -name "$pattern" -print)
    done | sort
}

# linter TOOL: whether to run it. Where linters are required, a missing one is run, and fails.
linter() {
    command -v "$1" >/dev/null || [ -n "${TUTTI_LINT_REQUIRED-}" ] || ! skip "$1" "not installed"
}

# mock_toolkit FOLDER VERSION ARCHITECTURE...: a toolkit whose nvcc answers configure's questions.
mock_toolkit() {
    local folder=$1 version=$2
    shift 2
    mkdir -p "$folder/bin" "$folder/include"
    : >"$folder/include/cuda.h"
    cat >"$folder/bin/nvcc" <<END
#!/bin/sh
for word; do
    case \$word in
    --version) echo 'Cuda compilation tools, release $version, V$version.1' ;;
    --list-gpu-code) printf 'sm_%s\n' $* ;;
    -ccbin=refused) echo 'unsupported GNU version' && exit 1 ;;
    conftest.cu) case "\$*" in *\${MOCK_NVCC_NEEDS-}*) ;; *) echo 'unsupported GNU version' && exit 1 ;; esac ;;
    *=compute_*)
        case ' $* ' in
        *" \$(echo "\$word" | sed 's/.*_\([0-9]*\).*/\1/') "*) ;;
        *) echo 'Unsupported gpu architecture' && exit 1 ;;
        esac
    esac
done
END
    chmod +x "$folder/bin/nvcc"
}
