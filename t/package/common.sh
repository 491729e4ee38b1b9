# SPDX-License-Identifier: BSD-3-Clause
# What the tests of packages share.
# shellcheck shell=bash

# With NEEDS_ROOTS set, the script starts again in a mount namespace, for root_create.
if [ -n "${NEEDS_ROOTS-}" ] && [ -z "${TUTTI_TEST_UNSHARED-}" ] && unshare -m true 2>/dev/null; then
    TUTTI_TEST_UNSHARED=1 exec unshare -m "$0"
fi
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
[ -z "$TUTTI_TEST_SANITIZER" ] || skip_all "a sanitized library needs its runtime"
set -o pipefail
export LC_ALL=C TUTTI_DEVICE=host NCCL_CONF_FILE=/dev/null

# shellcheck disable=SC2034
{
    level=$(variable "$TUTTI_BUILDDIR" NCCL_VERSION)
    version=$(variable "$TUTTI_BUILDDIR" VERSION)
    bench=(bench all --launcher none -n 2 -e 8K -i 1 --batches 1)
}

# needs COMMAND...: skips the script without them.
needs() {
    local command
    for command; do
        command -v "$command" >/dev/null || skip_all "$command is not installed"
    done
}

# says TEXT COMMAND...: the command succeeds, and its output has the text.
says() {
    local text=$1 output
    shift
    output=$("$@" 2>&1) || ! echo "it failed: $output" || return
    [[ $output == *"$text"* ]] || ! echo "it does not say '$text': $output"
}

# adds COMMAND...: the example runs. It calls tuttiGetVersion(), so only Tutti can serve it.
adds() {
    says ": 1 + 2 = 3" "$@"
}

# gpu_code FILE: prints the architectures of its machine code, and then those of its PTX.
gpu_code() {
    {
        cuobjdump -lelf "$1" | grep -Po 'sm_[0-9]+[af]?(?=\.cubin)' | sort -V
        cuobjdump -lptx "$1" 2>/dev/null | grep -Po 'sm_\K[0-9]+[af]?(?=\.ptx)' | sed s/^/compute_/
    } | xargs
}

# root_create NAME BASE: a system that starts as the one in BASE, which stays as it is. What changes
# is kept in memory, in $scratch/layers/NAME/changes.
root_create() {
    if [ ! -d "$scratch/layers" ]; then
        [ -n "${TUTTI_TEST_UNSHARED-}" ] && mkdir "$scratch/layers" &&
            mount -t tmpfs layers "$scratch/layers" || return
        trap 'umount "$scratch/layers"; rm -rf "$scratch"' EXIT
    fi
    mkdir -p "$scratch/layers/$1"/{changes,work,root} &&
        ln -s "$2" "$scratch/layers/$1/base" && in_root "$1" true
}

# in_root NAME COMMAND...: the mounts last only as long as the command, so no clean-up can meet them.
in_root() {
    # shellcheck disable=SC2016
    unshare -m sh -ec 'cd "$0"
        mount -t overlay overlay -o lowerdir=base/,upperdir=changes,workdir=work root
        mount --rbind /dev root/dev && mount --rbind /proc root/proc && mount --rbind /sys root/sys
        exec chroot root env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
            DEBIAN_FRONTEND=noninteractive TUTTI_DEVICE=host "$@"' "$scratch/layers/$1" "${@:2}"
}

# root_put NAME FOLDER FILE...: copies files into it.
root_put() {
    mkdir -p "$scratch/layers/$1/changes/$2" && cp -a "${@:3}" "$scratch/layers/$1/changes/$2"
}

# Makes the source tarball in a folder of its own, since other tests are using the build's.
make_dist() {
    make -C "$TUTTI_BUILDDIR" distdir distdir="$scratch/tutti-$version" &&
        tar -C "$scratch" -cf - "tutti-$version" | xz -0 >"$scratch/tutti-$version.tar.xz"
}
