# SPDX-License-Identifier: BSD-3-Clause
# What the packaging scripts share.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit
umask 022
export LC_ALL=C TZ=UTC
unset MAKEFLAGS MFLAGS MAKELEVEL

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034
{
    cache=$top/build/cache
    jobs=$(nproc)
}

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# need COMMAND PACKAGE
need() {
    command -v "$1" >/dev/null || die "$1 is missing: install $2"
}

# logged FILE COMMAND...: adds the command's output to the file, whose end is shown if it fails.
logged() {
    local log=$1
    shift
    "$@" >>"$log" 2>&1 </dev/null && return
    tail -n 40 "$log" >&2
    die "this failed (all of its output is in $log): $*"
}

# fresh FOLDER: makes it, empty.
fresh() {
    rm -rf "$1"
    mkdir -p "$1"
}

# archive PARENT NAME: a tar stream that depends only on the files' names, modes and content.
archive() {
    tar -C "$1" --format=gnu --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w \
        --mtime="@$SOURCE_DATE_EPOCH" -cf - "$2"
}

# The date of every file in a release is that of the newest entry in Debian's changelog.
: "${SOURCE_DATE_EPOCH:=$(date -d "$(sed -n '/^ -- /{s/.*>  //p;q}' "$top/debian/changelog")" +%s)}"
export SOURCE_DATE_EPOCH

# sums FOLDER: writes its SHA256SUMS.
sums() {
    (cd "$1" && find . -maxdepth 1 -type f -name '*tutti*' -printf '%P\n' | sort |
        xargs -r sha256sum >SHA256SUMS)
}

# variable FOLDER NAME: prints a make variable, which follows any talk of remaking the Makefile.
variable() {
    make -s --no-print-directory -C "$1" "print-$2" | tail -n 1
}
