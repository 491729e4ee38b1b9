#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Builds the debs and the rpms from the source tarball, and installs them with apt and dnf.
#
# TUTTI_TEST_PACKAGES names a folder of packages to test instead, of one cell. TUTTI_TEST_ROOT names
# a clean Debian root for apt, which otherwise works on a throw-away layer over this system.
# shellcheck disable=SC2016 # some commands are for a shell in that root
NEEDS_ROOTS=1
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"
needs dh dpkg-buildpackage rpmbuild dnf createrepo_c apt-ftparchive
pkg-config --exists hwloc jansson libibverbs || skip_all "the packages need every optional library"

repo=$scratch/repo
multiarch=/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
export CUDA_HOME=${TUTTI_TEST_CUDA_HOME:-none} NVCC_GENCODE NVCCFLAGS
NVCC_GENCODE=$(variable "$TUTTI_BUILDDIR" NVCC_GENCODE)
NVCCFLAGS=$(variable "$TUTTI_BUILDDIR" NVCCFLAGS)
cd "$scratch" && mkdir repo || exit

# Below the full level, the recipes link and pack this build's objects, and compile next to nothing.
borrow_objects() {
    export TUTTI_OBJECTS=$scratch/objects
    mkdir objects && (cd "$TUTTI_BUILDDIR" &&
        find src ./*.fatbin* \( -name '*.o' -o -name '*.lo' -o -name .dirstamp -o -name '*.fatbin*' \) \
            ! -name '*-locate.o' -exec cp -p --parents -t "$TUTTI_OBJECTS" {} + 2>/dev/null)
    [ -d objects/src ]
}

build_debs() {
    env -C "tutti-$version" DEB_BUILD_OPTIONS=noautodbgsym \
        dpkg-buildpackage -b -uc -J2 -Ppkg.tutti.owngcc && mv ./*.deb repo
}

build_rpms() {
    rpmbuild --nodeps --define "_topdir $scratch/rpm" --define "_binary_payload w1.gzdio" \
        -tb "tutti-$version.tar.xz" && mv rpm/RPMS/*/*.rpm repo
}

# stub_deb NAME VERSION FIELD [FILE]: a package with nothing in it but, perhaps, a libnccl.
stub_deb() {
    mkdir -p "$1/DEBIAN" "$1$multiarch" && : >"$1$multiarch/$1.stand-in"
    printf '%s\n' "Package: $1" "Version: $2" "Architecture: $(dpkg --print-architecture)" \
        "Maintainer: none" "Description: stand-in" "$3" >"$1/DEBIAN/control"
    if [ $# = 4 ]; then
        cp "$4" "$1$multiarch" && ln -s "$4" "$1$multiarch/libnccl.so.2"
        echo 'activate-noawait ldconfig' >"$1/DEBIAN/triggers"
    fi
    dpkg-deb --root-owner-group -b "$1" repo
}

# stub_rpm NAME LINE...: likewise.
stub_rpm() {
    printf '%s\n' "Name: $1" "Version: 2.30.7" "Release: 1" "Summary: stand-in" "License: none" \
        "${@:2}" %description %files >"$1.spec"
    rpmbuild --define "_topdir $scratch/stubs" -bb "$1.spec" && mv stubs/RPMS/*/*.rpm repo
}

# NVIDIA's packages, a program's that needs them, the system's libraries, and a later Tutti for
# another CUDA major.
make_stand_ins() {
    local needs
    echo 'int ncclGetVersion(int *v) { *v = 23007; return 0; }' |
        $TUTTI_TEST_CC -shared -fPIC -Wl,-soname,libnccl.so.2 -o libnccl.so.2.30.7 -x c - &&
        echo 'int ncclGetVersion(int *), printf(const char *, ...);
              int main(void) { int v; ncclGetVersion(&v); printf("level %d", v); }' |
        $TUTTI_TEST_CC -o level -x c - -x none libnccl.so.2.30.7 || return
    mapfile -t needs < <(rpm -qp --requires repo/*.rpm | grep -E '^(/|rtld|[^ ]*\.so)' | sort -u)
    stub_deb libnccl2 2.30.7-1 "Section: libs" libnccl.so.2.30.7 &&
        stub_deb nccl-user 1 "Depends: libnccl2 (>= 2.12)" &&
        stub_deb libtutti-cuda99 9-1+cuda99.0 "$(dpkg-deb -f repo/libtutti-"$flavour"_*.deb \
            Provides Conflicts Replaces)" &&
        stub_rpm system "${needs[@]/#/Provides: }" &&
        stub_rpm libnccl "Provides: libnccl.so.2()(64bit)" &&
        stub_rpm nccl-user "Requires: libnccl.so.2()(64bit)"
}

# Tutti's packages come from packaging/index, and the stand-ins from a repository beside it.
make_repositories() {
    mkdir ours && mv repo/*tutti-"$flavour"* ours && "$TUTTI_SRCDIR/packaging/index" ours &&
        tar -xf "ours/tutti-repo-$flavour.tar" && mv "tutti-repo-$flavour" tutti-repo &&
        (cd repo && apt-ftparchive packages . >Packages && createrepo_c --no-database .)
}

debian() {
    in_root debian "$@"
}

apt() {
    debian apt-get -y --no-install-recommends "${apt_options[@]}" "$@"
}

apt_prepare() {
    printf 'deb [trusted=yes] file:/srv/%s ./\n' repo tutti-repo >tutti.list
    mkdir -p lists/partial
    root_put debian srv repo tutti-repo lists level "$TUTTI_SRCDIR/docs/example.c" &&
        root_put debian etc/apt/sources.list.d tutti.list &&
        debian rm -f /var/lib/man-db/auto-update && apt update &&
        apt install gcc libc6-dev pkg-config libnccl2 nccl-user
}

stays_on_upgrade() {
    apt -s full-upgrade >plan && ! grep -E '^(Inst|Remv) .*tutti' plan
}

# Prints the files that have Tutti's name, outside what the test itself put there.
remains() {
    (cd layers/debian/changes && find . \( -path ./srv -o -path ./etc/apt -o -path ./var/lib/apt \) \
        -prune -o \( -ipath '*tutti*' ! -type c \) -print)
}

test_apt() {
    local command=tutti-$flavour code=$((20000 + $(cut -d. -f2 <<<"$level") * 100 + ${level##*.}))
    check "apt reads the repository" apt_prepare
    check "apt installs Tutti beside libnccl2" apt install "$command" "lib$command-dev"
    check "programs still get NVIDIA's" says "level 23007" debian /srv/level
    check "but not under tutti run" says "level $code" debian tutti run -- /srv/level
    check "the command checks every collective" debian tutti "${bench[@]}"
    check "the example builds through pkg-config, and runs on Tutti" adds debian sh -ec \
        'cc -o /srv/example /srv/example.c $(pkg-config --cflags --libs tutti) && /srv/example'
    check "and with the private folder as NCCL_ROOT, statically" adds debian sh -ec \
        'cc -o /srv/example /srv/example.c -I$0/include -L$0/lib -lnccl_static -ldl -lpthread -lrt -lm
         /srv/example' "$multiarch/tutti"
    check "the monitor's unit is there, and off" debian sh -ec \
        'grep -F /usr/bin/tutti /lib/systemd/system/tutti-monitor.service
         test -f /usr/lib/systemd/catalog/tutti.catalog
         ! ls /etc/systemd/system/*/tutti*'
    check "an upgrade keeps to the CUDA major" stays_on_upgrade
    check "the opt-in package replaces libnccl2" apt install "$command-default"
    check "programs then get Tutti" says "level $code" debian /srv/level
    check "libnccl2 replaces it again" apt install libnccl2
    check "programs then get NVIDIA's" says "level 23007" debian /srv/level
    check "what needs libnccl2 stayed throughout" says "ok installed" debian dpkg -s nccl-user
    check "apt purges Tutti" apt purge "$command" "lib$command" "lib$command-dev"
    check "which leaves nothing" same "$(remains)" ""
}

dnf() {
    command dnf -y --installroot="$scratch/rhel" --releasever=8 --nogpgcheck --noplugins \
        --setopt=reposdir=/dev/null --repofrompath="ours,file://$scratch/tutti-repo" \
        --repofrompath="others,file://$repo" "$@"
}

test_dnf() {
    local command=tutti-$flavour
    check "dnf installs Tutti beside libnccl in an empty root" \
        dnf install "$command" "lib$command-devel" libnccl nccl-user
    check "the command checks every collective" rhel/usr/bin/tutti "${bench[@]}"
    check "the private library does not pass for NCCL" \
        same "$(rpm -qp --provides tutti-repo/lib*.rpm | grep nccl)" ""
    check "the opt-in package replaces libnccl" dnf swap libnccl "$command-default"
    check "with a link to Tutti" \
        same "$(realpath rhel/usr/lib64/libnccl.so.2)" "$PWD/rhel/usr/lib64/tutti/lib/libnccl.so.$level"
    check "libnccl replaces it again" dnf swap "$command-default" libnccl
    check "dnf removes Tutti" dnf remove "lib$command"
    check "which leaves nothing" same "$(find rhel/usr -ipath '*tutti*' 2>/dev/null)" ""
}

if [ -n "${TUTTI_TEST_PACKAGES-}" ]; then
    cp "$TUTTI_TEST_PACKAGES"/*.{deb,rpm} repo
else
    is_full || borrow_objects
    check "make dist" make_dist
    check "dpkg-buildpackage" build_debs
    check "rpmbuild -tb" build_rpms
    variant=$(variable "$TUTTI_BUILDDIR" CUDA_VERSION | sed 's/^./cuda&/; s/^$/nocuda/')
    check "there are four of each, with the toolkit in their version" \
        same "$(find repo -name "*tutti-${variant%.*}*$version-1+${variant}[._]*" | wc -l)" 8
fi
flavour=$(find repo -name 'libtutti-*.deb' | grep -Po -m 1 'libtutti-\K(cuda[0-9]+|nocuda)')

if is_full; then
    check "lintian has no error or warning" lintian --fail-on error,warning repo/*.deb
    check "nor has rpmlint" rpmlint --strict -c "$TUTTI_SRCDIR/rpm/rpmlint.toml" repo/*.rpm
else
    skip "lintian and rpmlint" "they run at TUTTI_TEST_LEVEL=full"
fi
check "stand-ins for other packages" make_stand_ins
check "packaging/index" make_repositories

# This system has the dependencies, so it can do without its own repositories.
apt_options=(-o Dir::Etc::SourceList=sources.list.d/tutti.list -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists=/srv/lists)
[ -z "${TUTTI_TEST_ROOT-}" ] || apt_options=()
if root_create debian "${TUTTI_TEST_ROOT:-/}" 2>/dev/null; then
    test_apt
else
    skip "apt" "it needs root, and the right to mount an overlay"
fi
if [ "$(id -u)" = 0 ]; then test_dnf; else skip "dnf" "it needs root"; fi
done_testing
