# SPDX-License-Identifier: BSD-3-Clause
# What a portable build needs: GCC 16, a CUDA toolkit, an old glibc, and static libraries on that.
# Each is fetched or built once, into $cache, so later builds need no network.
# shellcheck shell=bash disable=SC2154 # $cache and $jobs are from common.sh

readonly GLIBC=2.28
readonly BUNDLED=(libsodium hwloc jansson)

# architecture NAME: prints the kernel's name for it. NVIDIA's repositories call 64-bit Arm sbsa.
architecture() {
    case $1 in
    native) architecture "$(uname -m)" ;;
    x86_64 | amd64) echo x86_64 ;;
    aarch64 | arm64 | sbsa) echo aarch64 ;;
    ppc64le | ppc64el) echo ppc64le ;;
    *) die "'$1' is none of x86_64, aarch64 and ppc64le" ;;
    esac
}

# triplet ARCHITECTURE
triplet() {
    echo "${1/ppc64le/powerpc64le}-linux-gnu"
}

# debian_architecture ARCHITECTURE
debian_architecture() {
    case $1 in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    ppc64le) echo ppc64el ;;
    esac
}

# conda_provide FOLDER PACKAGE...
conda_provide() {
    local folder=$1
    shift
    [ ! -e "$folder/complete" ] || return 0
    need micromamba "it, for $*"
    say "Fetching $*"
    mkdir -p "${folder%/*}"
    rm -rf "$folder"
    logged "$folder.log" micromamba create -y -p "$folder" --override-channels -c conda-forge "$@"
    touch "$folder/complete"
}

# toolkit_version FOLDER
toolkit_version() {
    "$1/bin/nvcc" --version 2>/dev/null | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p' | grep .
}

# toolkit_provide X.Y: prints the folder of an installed toolkit of that version, or fetches one.
toolkit_provide() {
    local folder
    for folder in "${CUDA_HOME-}" "/usr/local/cuda-$1" /usr/local/cuda; do
        if [ -n "$folder" ] && [ "$(toolkit_version "$folder")" = "$1" ]; then
            echo "$folder"
            return
        fi
    done
    conda_provide "$cache/cuda-$1" "cuda-version=$1" cuda-nvcc-impl cuda-cudart-dev
    echo "$cache/cuda-$1"
}

# Prints the folder of NVTX's headers, which suit every toolkit but are not packaged for each.
nvtx_provide() {
    conda_provide "$cache/nvtx" cuda-nvtx-dev=12.9
    echo "$cache"/nvtx/targets/*/include
}

# source_lists_write FOLDER: the system's repositories, for sources. Debian's "testing" follows the
# libraries' releases, so on Debian it and "stable" take the place of the system's own suite.
source_lists_write() {
    local file suite own
    # shellcheck source=/dev/null
    own=$(. /etc/os-release && [ "$ID" != debian ] || echo "${VERSION_CODENAME-}")
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [ -f "$file" ] || continue
        for suite in testing ${own:+stable}; do
            sed -e '/^deb-src /d; s/^deb /deb-src /; s/^Types:.*/Types: deb-src/' \
                -e "${own:+s/\\b$own\\b/$suite/g}" "$file" >"$1/$suite-${file##*/}"
        done
    done
}

# Fetches the bundled libraries' latest sources through apt, without touching the system's lists.
sources_provide() {
    local apt=$cache/apt name get
    [ ! -d "$cache/sources" ] || return 0
    need apt-get "the sources of ${BUNDLED[*]} in folders of those names under $cache/sources"
    say "Fetching the sources of ${BUNDLED[*]}"
    fresh "$apt"
    mkdir -p "$apt"/{etc,lists/partial,sources}
    source_lists_write "$apt/etc"
    get=(env -C "$apt" apt-get -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$apt/etc"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt")
    # Some repositories have no sources. If one that matters has none, the next step says so.
    "${get[@]}" update >"$apt/log" 2>&1 || true
    for name in "${BUNDLED[@]}"; do
        if ! "${get[@]}" source "$name" >>"$apt/log" 2>&1; then
            say "The mirror lacks the latest $name: taking that of Debian's stable release"
            logged "$apt/log" "${get[@]}" source "$name/stable"
        fi
        say "Bundling $(basename "$apt/$name"-*/)"
        mv "$apt/$name"-*/ "$apt/sources/$name"
        logged "$apt/log" autoreconf -fi "$apt/sources/$name"
    done
    mv "$apt/sources" "$cache/sources"
    rm -rf "$apt"
}

# compiler_find ARCHITECTURE: prints a GCC 16 for it.
compiler_find() {
    local name release names=("$(triplet "$1")"-gcc{-16,})
    [ "$1" != "$(uname -m)" ] || names+=(gcc-16 gcc)
    for name in "${names[@]}"; do
        release=$("$name" -dumpversion 2>/dev/null) || continue
        [ "${release%%.*}" -lt 16 ] || { command -v "$name" && return; }
    done
    die "none of ${names[*]} is GCC 16: use packaging/Dockerfile, or packaging/prepare on Debian 14"
}

# baseline ARCHITECTURE: prints the flags for RHEL 8's processors and ABI, whatever a newer system's
# compiler assumes. glibc has POWER's IEEE long double only from 2.32 on.
baseline() {
    case $1 in
    x86_64) echo -march=x86-64 -mtls-dialect=gnu ;;
    aarch64) echo -march=armv8-a ;;
    ppc64le) echo -mcpu=power8 -mabi=ibmlongdouble -Wno-psabi ;;
    esac
}

# compiler_write FILE COMMAND SYSROOT: Debian's cross compilers look in their own glibc before a
# sysroot, so the folders are named outright. Being a script, it also gets past libtool whole.
compiler_write() {
    local flags=("--sysroot=$3" -nostdinc -isystem "$("${2%% *}" -print-file-name=include)"
        -isystem "$3/usr/include" "-B$3/usr/lib64" "-L$3/usr/lib64" "-L$3/lib64"
        "-Wl,-rpath-link,$3/lib64" "-ffile-prefix-map=$cache=cache")
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec $TUTTI_COMPILER_LAUNCHER %s "$@" %s\n' "$2" "${flags[*]}" >"$1"
    chmod +x "$1"
}

# library_build ARCHITECTURE NAME FOLDER OPTION...: builds one folder of a bundled library in $prefix.
library_build() {
    local tree=$prefix/$2 folder=$3
    say "Building $2 for $1"
    fresh "$tree"
    logged "$tree.log" env -C "$tree" "$cache/sources/$2/configure" --prefix="$prefix" \
        --libdir="$prefix/lib" --host="$(triplet "$1")" --disable-shared --enable-static \
        --with-pic --disable-dependency-tracking CC="$prefix/cc" CPPFLAGS= LDFLAGS= \
        CFLAGS='-O2 -fstack-protector-strong -ffunction-sections -fdata-sections' \
        PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=/nonexistent "${@:4}"
    logged "$tree.log" make -C "$tree/$folder" -j"$jobs" install
    install -D -m 644 -t "$prefix/lib/pkgconfig" "$tree/$2.pc"
    [ "$2" != hwloc ] || logged "$tree.log" make -C "$tree/include" install
    rm -rf "$tree" "$prefix"/lib/*.la
}

libraries_build() {
    sources_provide
    library_build "$1" libsodium src --enable-minimal
    library_build "$1" jansson src
    # Tutti asks only for what sysfs has. hwloc's own folders must not be this machine's.
    library_build "$1" hwloc hwloc --runstatedir=/run --disable-plugins \
        --disable-{cairo,libxml2,libudev,pci,opencl,cuda,nvml,rsmi,levelzero,gl}
}

# headers_borrow PREFIX MODULE FOLDER...: for a library that is loaded at run time. Its headers are
# the same on every architecture.
headers_borrow() {
    local prefix=$1 module=$2 version
    shift 2
    version=$(pkg-config --modversion "$module") || die "$module is missing: install $module-dev"
    (cd /usr/include && cp -rL "$@" "$prefix/include")
    printf 'Name: %s\nDescription: headers\nVersion: %s\nCflags: -I%s\n' \
        "$module" "$version" "$prefix/include" >"$prefix/lib/pkgconfig/$module.pc"
}

# toolchain_use ARCHITECTURE: exports what makes configure build portably for it.
toolchain_use() {
    local prefix=$cache/$1 compiler release
    compiler=$(compiler_find "$1")
    release=$("$compiler" --version)
    # These would put the builder's own headers and libraries before the sysroot's.
    unset CPATH C_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH
    if [ "$(cat "$prefix/complete" 2>/dev/null)" != "$release" ]; then
        conda_provide "$cache/sysroot-$1" "sysroot_linux-${1/x86_64/64}<=$GLIBC"
        fresh "$prefix"
        compiler_write "$prefix/cc" "$compiler $(baseline "$1")" \
            "$cache/sysroot-$1"/*-conda-linux-gnu/sysroot
        libraries_build "$1"
        headers_borrow "$prefix" libibverbs infiniband rdma
        echo "$release" >"$prefix/complete"
    fi
    export CC=$prefix/cc PKG_CONFIG='pkg-config --static' PKG_CONFIG_PATH='' \
        PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
}
