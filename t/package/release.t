#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Builds one cell of a release twice, and runs it in a root that has only glibc. The first run
# needs the network. TUTTI_TEST_CACHE names a folder that keeps what it fetches.
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"
is_full || skip_all "it takes minutes, so it runs at TUTTI_TEST_LEVEL=full"
needs micromamba dh rpmbuild

cache=${TUTTI_TEST_CACHE:-$TUTTI_BUILDDIR/cache}
cuda=$(variable "$TUTTI_BUILDDIR" CUDA_VERSION)
variant=${cuda:+cuda$cuda.sm80.sm90.ptx90}
cell=tutti_$version-1+${variant:-nocuda}.ib4_$(uname -m)
cd "$scratch" || exit

# build OUT OPTION...
build() {
    "$TUTTI_SRCDIR/packaging/build" --arch native --cuda "${TUTTI_TEST_CUDA_HOME:-none}" \
        --gencode 80,9.0+PTX --max-ib-devs 4 --out "$@"
}

# Another cache has other paths, and no kernels. The toolchain is all that it shares.
build_elsewhere() {
    mkdir cache && ln -s "$cache/$(uname -m)" "$cache/sources" cache &&
        umask 077 && TZ=Asia/Tokyo build second --cache cache
}

# bare COMMAND...: runs it in the root, whose glibc is the sysroot's.
bare() {
    # shellcheck disable=SC2016
    unshare -Urm sh -ec 'mount --rbind /proc root/proc && mount --rbind /dev root/dev
                         exec chroot root "$@"' sh "$@"
}

make_root() {
    mkdir -p root/{dev,proc,tmp,"some where"} &&
        cp -aL "$cache/sysroot-$(uname -m)"/*-conda-linux-gnu/sysroot/lib64 root/glibc &&
        mkdir root/lib64 && ln -s lib64 root/lib &&
        mv root/glibc/{ld*.so.?,lib{c,dl,m,pthread,rt}.so.?} root/lib64 && rm -r root/glibc &&
        tar -C "root/some where" -xf "first/$cell.txz"
}

builds_example() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$scratch/root/opt/tutti/lib/pkgconfig \
        pkg-config --cflags --libs tutti)
    $TUTTI_TEST_CC -o example "$TUTTI_SRCDIR/docs/example.c" "${flags[@]}" && adds ./example
}

check "packaging/build" build first --cache "$cache"
check "the sums are right" env -C first sha256sum --check --strict SHA256SUMS
check "and cover the source, a tarball, an installer, four debs and four rpms" \
    same "$(wc -l <first/SHA256SUMS)" 11
check "the rpms ask for nothing but glibc 2.28, and each other" same "$(rpm -qp --requires first/*.rpm |
    grep -Ev '^(rpmlib|rtld|libtutti|/usr/bin/pkg-config|/bin/sh)' |
    grep -Ev '^(lib(c|dl|m|pthread|rt)|ld[^(]*)\.so\.[0-9]\((GLIBC_2\.(1?[0-9]|2[0-8])(\.[0-9])?)?\)')" ""

check "a root with glibc and the tarball" make_root
check "the installer" sh "first/$cell.run" --prefix root/opt/tutti
check "gives the tarball's files" diff -r -x files -x system "root/some where/$cell" root/opt/tutti
if unshare -Urm true 2>/dev/null; then
    check "the tarball checks every collective there" bare "/some where/$cell/bin/tutti" "${bench[@]}"
    check "so does the installer's copy, with JSON" bare /opt/tutti/bin/tutti "${bench[@]}" --json -
else
    skip "runs in that root" "there are no user namespaces"
fi
check "pkg-config follows the files" builds_example
if [ -n "$cuda" ] && command -v cuobjdump >/dev/null; then
    check "the library has exactly the architectures asked for" \
        same "$(gpu_code root/opt/tutti/lib/libnccl.so)" "sm_80 sm_90 compute_90"
else
    skip "the GPU architectures" "it needs CUDA and cuobjdump"
fi

check "a second build, in another folder" build_elsewhere
check "gives the same bytes" diff first/SHA256SUMS second/SHA256SUMS
done_testing
