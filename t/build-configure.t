#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# configure's choice of toolkit, architectures and libraries, on mock toolkits.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
unset CUDA_HOME NVCC_GENCODE NVCCFLAGS CFLAGS CXXFLAGS

# configure refuses a source folder that holds a build, so it gets a view of this one without.
mkdir "$scratch/source" "$scratch/build"
ln -s "$TUTTI_SRCDIR"/{src,t,m4,build-aux} "$scratch/source"
cp -p "$TUTTI_SRCDIR"/{configure,configure.ac,aclocal.m4,Makefile.am,*.in} "$scratch/source"
cd "$scratch/build" || exit
kits=$(cd "$scratch" && pwd -P)

# No real toolkit has these versions, so those on this machine cannot interfere.
mock_toolkit "$kits/new" 13.91 100 75 80 90 120
mock_toolkit "$kits/old" 12.91 52 60 70 80 90
mock_toolkit "$kits/ancient" 11.8 70 80
mock_toolkit "$kits/conda" 12.92 70 80 90
mkdir -p "$kits/conda/targets/x86_64-linux"
mv "$kits/conda/include" "$kits/conda/targets/x86_64-linux"
PATH=$kits/new/bin:$kits/old/bin:$PATH

configure() {
    ../source/configure --disable-dependency-tracking "$@" >output 2>&1 || ! tail output
}

# holds NAME VALUE: the last configure gave a make variable that value.
holds() {
    same "$(sed -n "s/^$1 = //p" Makefile)" "$2"
}

# gives NAME VALUE OPTION...
gives() {
    configure "${@:3}" && holds "$1" "$2"
}

# flags CODE...: nvcc's flags for each sm_N or compute_N. One written LEVEL:CODE has other PTX.
flags() {
    local code words=()
    for code; do
        [[ $code == *:* ]] || code=${code#*_}:$code
        words+=("-gencode=arch=compute_${code%:*},code=${code#*:}")
    done
    echo "${words[*]}"
}

check "the first nvcc on PATH is the default" gives CUDA_HOME "$kits/new" --cache-file=cache
# What Autoconf and libtool find out about this machine takes most of a run, and does not change.
export CONFIG_SITE=$scratch/site
grep -Ev '^(ac_cv_env_|pkg_cv_)|ac_ct_C|nvtx' cache >"$CONFIG_SITE"
check "the version names the toolkit" grep -E 'TUTTI_BUILD_VERSION "[0-9.]+\+cuda13\.91"' config.h
check "the default is every architecture, and PTX for later ones" \
    holds NVCC_GENCODE "$(flags sm_75 sm_80 sm_90 90:sm_100 90:sm_120 compute_90)"
check "the summary gives the toolkit" grep -x "  CUDA: *13.91 in $kits/new" output
check "the summary gives the code" grep -x "  GPU code: *sm_75 .* sm_120 compute_90" output

check "--with-cuda beats CUDA_HOME" \
    gives CUDA_HOME "$kits/old" --with-cuda="$kits/old" CUDA_HOME="$kits/new"
check "the default starts at sm_70" holds NVCC_GENCODE "$(flags sm_70 sm_80 sm_90 compute_90)"
check "CUDA_HOME beats PATH" gives CUDA_VERSION 12.92 CUDA_HOME="$kits/conda"
check "conda's headers are found" \
    holds CUDA_CPPFLAGS "-isystem $kits/conda/targets/x86_64-linux/include"
check "--with-cuda-version looks beyond CUDA_HOME and the first nvcc" \
    gives CUDA_HOME "$kits/old" --with-cuda-version=12.91 CUDA_HOME="$kits/conda"
check "and sets the suffix" grep -F '+cuda12.91"' config.h

check "a version that is not there lists those that are" \
    refuses "no CUDA 12.9 toolkit; found: 13.91 in $kits/new, 12.91 in $kits/old" \
    configure --with-cuda-version=12.9
check "a version must match --with-cuda" refuses "found: 12.91 in $kits/old" \
    configure --with-cuda="$kits/old" --with-cuda-version=13.91
check "a malformed version" refuses "takes X.Y" configure --with-cuda-version=12
check "--with-cuda with no toolkit" refuses "--with-cuda: '$kits'" configure --with-cuda="$kits"
check "CUDA_HOME with no toolkit" refuses "CUDA_HOME: '$kits'" configure CUDA_HOME="$kits"
check "a toolkit before 12.0" refuses "11.8 in $kits/ancient is too old" \
    configure --with-cuda="$kits/ancient"
check "nvcc's complaint is shown" refuses "unsupported GNU version" \
    configure NVCCFLAGS=-ccbin=refused
ln -s /bin/true "$kits/new/bin/g++-14"
ln -s /bin/true "$kits/new/bin/g++-13"
needs="-ccbin=$kits/new/bin/g++-13 -U_GNU_SOURCE -D_DEFAULT_SOURCE"
MOCK_NVCC_NEEDS=$needs check "an nvcc that refuses GCC 16 and a new glibc gets what it needs" configure
check "in every call" grep -F -e "/nvcc --threads 0 $needs " Makefile
MOCK_NVCC_NEEDS=$needs check "but a compiler that the user names is not replaced" \
    refuses "unsupported GNU version" configure NVCCFLAGS=-ccbin=g++-14

old="$TUTTI_TEST_CC -U__GNUC__ -D__GNUC__=15"
check "GCC 15 is refused" refuses "Tutti needs GCC 16 or later" configure --without-cuda CC="$old"

check "a list with commas beats NVCC_GENCODE" \
    gives NVCC_GENCODE "$(flags sm_80 sm_90)" --with-gencode=80,90 NVCC_GENCODE=75
check "dots, spaces, names, PTX and repeats" \
    gives NVCC_GENCODE "$(flags sm_80 sm_90 sm_90a compute_75 90:sm_120 compute_120)" \
    --with-gencode='8.0 9.0 sm_90a;compute_75, 12.0+PTX 80'
long='--generate-code arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a'
check "nvcc's flags" gives NVCC_GENCODE "$long" --with-gencode="$long"
NVCC_GENCODE=$(flags sm_90) check "NVCC_GENCODE in the environment" \
    gives NVCC_GENCODE "$(flags sm_90)"

check "a word that is no architecture" refuses "'hopper' is not a GPU architecture" \
    configure --with-gencode=80,hopper
check "an empty list" refuses "names no GPU architecture" configure --with-gencode=,
check "an architecture before sm_70" refuses "compute_60 is too old" \
    configure --with-cuda="$kits/old" --with-gencode="$(flags sm_60)"
check "one that the toolkit lacks" refuses "CUDA 12.91 offers: 70 80 90" \
    configure --with-cuda="$kits/old" --with-gencode=80,120

check "--without-cuda, and GCC 15 with --disable-gcc-check" \
    gives NVCC "" --without-{cuda,hwloc,jansson,verbs} --disable-gcc-check CC="$old"
check "the version then has no suffix" grep -E 'TUTTI_BUILD_VERSION "[0-9.]+"' config.h
check "and nothing declined is defined" \
    same "$(grep -Ec 'undef HAVE_(CUDA|HWLOC|JANSSON|VERBS) ' config.h)" 4
check "the cap on RDMA ports has a default" grep -x '#define TUTTI_MAX_IB_DEVS 1024' config.h
check "and must be a number" refuses "takes a number from 1 up" configure --with-max-ib-devs=0
mkdir "$scratch/sodium"
printf 'Name: libsodium\nDescription: mock\nVersion: 1.0.18\n' >"$scratch/sodium/libsodium.pc"
export PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$scratch/sodium
check "optional libraries may be absent" gives HWLOC_LIBS ""
check "unless asked for" refuses "finds no hwloc" configure --with-hwloc
PKG_CONFIG_LIBDIR=$scratch check "libsodium may not" refuses "libsodium is missing" configure
check "an unknown sanitizer" refuses "takes address or thread" configure --enable-sanitizer=memory
done_testing
