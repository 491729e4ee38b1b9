#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# How other builds find an installed tree that has moved; the man pages; the completion.
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"

stage=$scratch/stage
lib=$stage$(variable "$TUTTI_BUILDDIR" libdir)
include=$stage$(variable "$TUTTI_BUILDDIR" includedir)
data=$stage$(variable "$TUTTI_BUILDDIR" datadir)
tutti=$stage$(variable "$TUTTI_BUILDDIR" bindir)/tutti
example=$TUTTI_SRCDIR/docs/example.c
read -ra cc <<<"$TUTTI_TEST_CC -I$include"
cd "$scratch" || exit

# links FLAG...: the example then runs with no libnccl.so.
links() {
    "${cc[@]}" -o static "$example" "$@" && ! readelf -d static | grep libnccl && adds ./static
}

links_by_pkg_config() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage \
        pkg-config --static --libs nccl)
    links -static "${flags[@]}"
}

links_into_library() {
    "${cc[@]}" -shared -fPIC -Wl,-z,defs -o libuser.so "$example" "$lib/libnccl_static.a" \
        -ldl -lpthread -lrt -lm && "${cc[@]}" -o user ./libuser.so && adds ./user
}

# The archive's stand-ins for hwloc's functions reach the real ones.
loads_hwloc() {
    local flags
    read -ra flags < <(variable "$TUTTI_BUILDDIR" HWLOC_CFLAGS)
    "${cc[@]}" "${flags[@]}" -o nics "$TUTTI_SRCDIR/t/package/nics.c" \
        "$TUTTI_BUILDDIR/.libs/libtutti-hwloc.a" -ldl -lpthread &&
        same "$(HWLOC_XMLFILE=$TUTTI_SRCDIR/t/verbs/topology.xml ./nics)" \
            "$(grep -c 'type="OSDev"' "$TUTTI_SRCDIR/t/verbs/topology.xml")"
}

builds_with_cmake() {
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 4.4)
project(user C)
foreach(version 1.0 2.99 3)
  find_package(NCCL \${version} CONFIG QUIET PATHS "$lib/cmake" NO_DEFAULT_PATH)
  if(NCCL_FOUND)
    message(FATAL_ERROR "NCCL \${version} was found")
  endif()
endforeach()
find_package(NCCL 2.12 CONFIG REQUIRED PATHS "$lib/cmake" NO_DEFAULT_PATH)
foreach(name $*)
  add_executable(\${name} "$example")
  target_link_libraries(\${name} NCCL::\${name})
endforeach()
END
    CC=$TUTTI_TEST_CC cmake -B cmake . && cmake --build cmake && for name; do adds "cmake/$name" || return; done
}

# The two spellings of finders that go by NCCL_ROOT: its folders by name, or as a prefix of CMake's.
finds_by_root() {
    mkdir finder && cat >finder/CMakeLists.txt <<'END' &&
cmake_minimum_required(VERSION 4.4)
project(user NONE)
set(CMAKE_FIND_LIBRARY_PREFIXES lib)
set(CMAKE_FIND_LIBRARY_SUFFIXES .so)
find_path(named nccl.h HINTS ${NCCL_ROOT}/include)
list(APPEND CMAKE_PREFIX_PATH ${NCCL_ROOT})
find_library(prefixed nccl)
message("${named} ${prefixed}")
END
        says "$include $lib/libnccl.so" cmake -B finder/out -DNCCL_ROOT="${lib%/lib}" finder
}

# page NAME.SECTION: prints it, and fails on a warning.
page() {
    MANWIDTH=1000 man --warnings -l "$data/man/man${1##*.}/$1" 2>warnings && same "$(<warnings)" ""
}

# options COMMAND
options() {
    "$tutti" "$1" --help | grep -Po '^ +(-., )?\K--[a-z-]+' | grep -vx -e --help
}

documents() {
    local option
    grep -F "tutti $1" tutti.txt || return
    for option in $(options "$1"); do
        grep -qE -e "$option([^a-z-]|$)" tutti.txt || ! echo "$option is missing" || return
    done
}

# completes EXPECTED WORD...
completes() {
    COMP_WORDS=("$tutti" "${@:2}") COMP_CWORD=$(($# - 1)) COMPREPLY=()
    # shellcheck source=packaging/completion/tutti
    . "$data/bash-completion/completions/tutti"
    _tutti "$tutti" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    same "${COMPREPLY[*]}" "$1"
}

check "make install" make -C "$TUTTI_BUILDDIR" install DESTDIR="$stage"
targets=(nccl)
if [ -n "$(variable "$TUTTI_BUILDDIR" STATIC_ARCHIVES)" ]; then
    targets+=(nccl_static)
    check "libnccl_static.a needs only libc's libraries" \
        links -L"$lib" -lnccl_static -ldl -lpthread -lrt -lm
    check "it goes into a shared library" links_into_library
    check "pkg-config --static gives a static program" links_by_pkg_config
    if [[ $(variable "$TUTTI_BUILDDIR" STATIC_PARTS) = *hwloc* ]]; then
        check "it loads hwloc at run time" loads_hwloc
    fi
else
    skip "the static library" "it is not built"
fi
echo 'cmake_minimum_required(VERSION 4.4)' >probe.cmake
if cmake -P probe.cmake >/dev/null 2>&1; then
    check "find_package(NCCL) gives ${targets[*]}, and minds the version" \
        builds_with_cmake "${targets[@]}"
    if [ "$include" = "${lib%/lib}/include" ]; then
        check "the prefix serves as NCCL_ROOT" finds_by_root
    else
        skip "NCCL_ROOT" "this build has its own layout"
    fi
else
    skip "CMake" "release 4.4 is not installed"
fi

if command -v man >/dev/null; then
    page tutti.1 >tutti.txt
    for file in "$data"/man/*/*; do
        check "${file##*/} formats without a warning" page "${file##*/}"
    done
    for command in $("$tutti" --help | grep -Po '^  \K[a-z]+'); do
        check "tutti.1 has every option of $command" documents "$command"
    done
    check "tutti-settings.7 has the settings" says NCCL_SOCKET_IFNAME page tutti-settings.7
else
    skip "the man pages" "man is not installed"
fi

check "commands complete" completes bench be
check "options" completes "--against --against-env" bench --ag
check "every one of them" completes "$(options run | xargs) --help" run --
check "choices in an option's name" completes "gpu host" bench --device ''
check "choices in its text, over two lines" completes "float f8e4m3 f8e5m2" bench -d f
check "choices before a remark" completes "gpu p2p network host corners" bench --suite ''
check "collectives" completes "all_reduce all_gather alltoall" bench al
check "also after a switch" completes "reduce reduce_scatter" bench --graph re
check "a file is left to the shell" completes "" bench --against ''
check "so is the program that runs" completes "" run -- --ra
done_testing
