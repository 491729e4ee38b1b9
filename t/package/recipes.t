#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# What can be told without a build: the recipes' versions, packaging/build's options, the installer.
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"
cd "$TUTTI_SRCDIR" || exit

cells() {
    packaging/build --list "$@" | paste -sd,
}

check "debian/changelog has the version" says "tutti ($version-" head -n 1 debian/changelog
check "so has the spec" grep -Ex "Version: +$version" rpm/tutti.spec
check "with the interface level" grep -Fx "%global level $level" rpm/tutti.spec
check "so has Tutti's easyconfig" same "$(grep -cFx -e "version = '$version'" \
    -e "local_level = '$level'" packaging/easybuild/Tutti-"$version"-*.eb)" 2
check "and NCCL's" same "$(grep -cF -e "version = '$level'" -e "('Tutti', '$version'," \
    packaging/easybuild/NCCL-"$level"-*.eb)" 2
check "Spack's nccl has the level" grep -rF "version(\"$level-1\"" packaging/spack
check "Julia's recipe has the version" grep -Fx "version = v\"$version\"" packaging/julia/*.jl
if command -v actionlint >/dev/null; then
    check "actionlint" actionlint .github/workflows/release.yml
else
    skip "actionlint" "not installed"
fi

check "by default, every cell" same "$(cells)" "$(grep -v '^#' packaging/matrix | tr -s ' ' | paste -sd,)"
check "an architecture's" same "$(cells --arch ppc64le)" "ppc64le 12.2,ppc64le none"
check "a toolkit's" same "$(cells --cuda 13.0)" "x86_64 13.0,aarch64 13.0"
check "another toolkit, each cell once" same "$(cells --arch sbsa,arm64 --cuda 12.6)" "aarch64 12.6"
check "but not on every architecture" refuses "name the architectures" cells --cuda 12.6
check "an unknown architecture" refuses "'riscv64' is none of" cells --arch riscv64,x86_64
check "an unknown toolkit" refuses "'12' is neither" cells --cuda 12
check "an unknown format" refuses "'zip' is not a format" cells --format zip
check "a bad cap" refuses "'0' is not a count" cells --max-ib-devs 0

# make_installer NAME ARCHITECTURE FILE...: an installer of those files.
# shellcheck disable=SC2034 # formats.sh reads them
make_installer() (
    # shellcheck source=/dev/null
    for part in common toolchain formats; do . "$TUTTI_SRCDIR/packaging/$part.sh"; done
    name=$1 architecture=$2 work=$scratch/work out=$scratch source=$TUTTI_SRCDIR
    for file in "${@:3}"; do
        echo "$name /opt/tutti" | install -D /dev/stdin "$work/stage/$name/$file"
    done
    format_run
)

tree() {
    find "$1" -mindepth 1 -printf '%P\n' | sort | xargs
}

cd "$scratch" || exit
make_installer old "$(uname -m)" bin/tutti lib/libnccl.so.2 lib/gone
make_installer new "$(uname -m)" bin/tutti lib/libnccl.so.2
make_installer foreign other bin/tutti
make_installer unit "$(uname -m)" lib/systemd/system/tutti-monitor.service
head -c -1 new.run >cut.run
mkdir -p "a b/lib" taken/lib
echo theirs | tee "a b/lib/other" >taken/lib/libnccl.so.2

check "the installer verifies itself" says intact sh new.run --check
check "and lists its files" same "$(sh new.run --list | xargs)" "bin/tutti lib/libnccl.so.2"
check "a cut file installs nothing" refuses damaged sh cut.run --prefix none
check "nor does another architecture's" refuses "it is for other" sh foreign.run --prefix none
check "nor a prefix that is missing" refuses "needs a folder" sh new.run --prefix
check "NVIDIA's files are not overwritten" refuses "is not Tutti's" sh new.run --prefix taken
check "those refusals wrote nothing" same "$(tree taken; find . -name none)" "lib lib/libnccl.so.2"
check "unless forced" sh new.run --prefix taken --force
check "it installs in a folder with a space" sh old.run --prefix "a b"
check "and upgrades" sh new.run --prefix="a b"
check "to just the new files" same "$(cat "a b"/{bin,lib}/* | xargs)" \
    "new /opt/tutti new /opt/tutti theirs"
check "it uninstalls" sh new.run --prefix "a b" --uninstall
check "only its own" same "$(tree "a b")" "lib lib/other"
check "the unit gets the prefix, as systemd spells it" \
    same "$(sh unit.run --prefix 'R&D|5%' >/dev/null && cat R*/lib/systemd/system/*)" \
    "unit $PWD/R&D|5%%"
done_testing
