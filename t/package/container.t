#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Follows the Dockerfile's steps in chroots, with no Docker. Clean Debian roots stand for two of its
# images, and this system's micromamba for the third. The steps use the network.
NEEDS_ROOTS=1
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"
is_full || skip_all "it takes minutes, so it runs at TUTTI_TEST_LEVEL=full"
[ -d "${TUTTI_TEST_ROOT-}" ] || skip_all "TUTTI_TEST_ROOT names no clean Debian 12"
[ -d "${TUTTI_TEST_BUILDER-}" ] || skip_all "TUTTI_TEST_BUILDER names no clean Debian 14"
needs micromamba cuobjdump
cd "$scratch" || exit
root_create build "$TUTTI_TEST_BUILDER" || skip_all "it needs root, and the right to mount an overlay"
root_create runtime "$TUTTI_TEST_ROOT"
root_put micromamba bin "$(realpath "$(command -v micromamba)")"

# copy [--from=STAGE] FROM TO
copy() {
    local from=$scratch/tutti-$version to=layers/$stage/changes/${*: -1}
    [ $# = 2 ] || from=layers/${1#*=}/changes
    from+=/${*: -2:1}
    # Of a folder, Docker copies the content.
    [ ! -d "$from" ] || from+=/.
    mkdir -p "${to%/*}"
    # shellcheck disable=SC2086 # a pattern
    cp -a $from "$to"
}

# docker_build NAME=VALUE...: a second build starts from the first one's build stage, so it fetches less.
docker_build() {
    local word rest words stage variables=()
    rm -rf layers/build/changes/release layers/{packages,runtime}/changes/*
    while read -r -u 3 word rest; do
        read -ra words <<<"$rest"
        case $word in
        FROM) stage=${words[-1]} variables=() ;;
        ARG) variables+=("$(printf '%s\n' "$rest" "$@" | grep "^${rest%%=*}=" | tail -n 1)") ;;
        COPY) copy "${words[@]}" ;;
        RUN) in_root "$stage" "${variables[@]}" sh -c "$rest" ;;
        ENV | CMD) ;;
        *) ! echo "this test does not know $word" ;;
        esac || return
    done 3< <(grep -Ev '^(#|$)' "$TUTTI_SRCDIR/packaging/Dockerfile" | sed -z 's/\\\n//g')
}

installed_code() {
    gpu_code layers/runtime/changes/usr/lib/*/tutti/lib/libnccl.so.2
}

check "make dist" make_dist
check "the steps, with a list and a cap" \
    docker_build CUDA_VERSION=12.2 NVCC_GENCODE=90 MAX_IB_DEVS=64
check "give that list" same "$(installed_code)" sm_90
check "and files that say so" test -f layers/packages/changes/tutti_*+cuda12.2.sm90.ib64_*.txz
check "the image checks every collective" in_root runtime tutti "${bench[@]}"
check "the steps, with an empty gencode list" docker_build CUDA_VERSION=12.2 NVCC_GENCODE=
check "give the toolkit's default" \
    same "$(installed_code)" "sm_70 sm_72 sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 compute_90"
done_testing
