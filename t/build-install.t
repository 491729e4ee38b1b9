#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# What "make install" leaves, and programs built against it.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
[ -z "$TUTTI_TEST_SANITIZER" ] || skip_all "a sanitized library needs its runtime"

stage=$scratch/stage
lib=$stage$(variable "$TUTTI_BUILDDIR" libdir)
include=$stage$(variable "$TUTTI_BUILDDIR" includedir)
bin=$stage$(variable "$TUTTI_BUILDDIR" bindir)
data=$stage$(variable "$TUTTI_BUILDDIR" datadir)
library=$lib/libnccl.so.2
export PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage

# dynamic TAG: the library's entries of that kind.
dynamic() {
    readelf -d "$library" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"
}

# exported PREFIX: the library's names with that prefix, without it.
exported() {
    nm -D --defined-only "$library" | sed -n "s/^[^ ]* [^ ]* $1//p"
}

# declared PREFIX: likewise, the functions in the headers.
declared() {
    $TUTTI_TEST_CC -E -DTUTTI_NO_CUDA_HEADERS "$include/tutti.h" |
        sed -En "s/^(ncclResult_t |void |const char \*)$1([A-Za-z0-9]+)\(.*/\2/p" | sort
}

# runs MODULE COMPILER...: builds the sample with pkg-config's flags, and runs it on two host ranks.
runs() {
    local module=$1 flags
    shift
    read -ra flags < <(pkg-config --cflags --libs "$module")
    "$@" -Wall -Wextra -Werror -o "$scratch/sample" "$TUTTI_SRCDIR/t/build-sample.c" "${flags[@]}" &&
        same "$(TUTTI_DEVICE=host LD_LIBRARY_PATH=$lib "$scratch/sample")" \
            "$(variable "$TUTTI_BUILDDIR" TUTTI_BUILD_VERSION) 3 3"
}

files=(
    "$bin/tutti" "$lib/tutti/redirect.so"
    "$include"/{nccl,tutti}.h "$lib"/libnccl.so{,.2,.2.27.7}
    "$lib"/pkgconfig/{nccl,tutti}.pc "$lib"/cmake/NCCL/NCCLConfig{,Version}.cmake
    "$data"/man/{man1/tutti.1,man7/tutti-settings.7} "$data/bash-completion/completions/tutti"
    "$stage$(variable "$TUTTI_BUILDDIR" systemdunitdir)/tutti-monitor.service"
    "$stage$(variable "$TUTTI_BUILDDIR" journalcatalogdir)/tutti.catalog"
)
[ -z "$(variable "$TUTTI_BUILDDIR" STATIC_ARCHIVES)" ] || files+=("$lib"/libnccl{,_static}.a)

check "make install" make -C "$TUTTI_BUILDDIR" install DESTDIR="$stage"
check "the installed files" \
    same "$(find "$stage" ! -type d | sort)" "$(printf '%s\n' "${files[@]}" | sort)"
check "the soname's link leads to the versioned file" same "$(readlink "$library")" libnccl.so.2.27.7
check "the soname" same "$(dynamic SONAME)" libnccl.so.2
check "nccl.pc has the interface level" same "$(pkg-config --modversion nccl)" 2.27.7
check "tutti.pc has Tutti's version" \
    same "$(pkg-config --modversion tutti)" "$(variable "$TUTTI_BUILDDIR" VERSION)"

check "the library needs libc" grep '^libc\.so' <(dynamic NEEDED)
check "but neither CUDA nor a C++ runtime" same "$(dynamic NEEDED | grep -E 'cuda|c\+\+')" ""
check "its stack is not executable" grep -E 'GNU_STACK.* RW +0x' <(readelf -lW "$library")
check "only nccl, pnccl and tutti names are exported" \
    same "$(exported '' | grep -Ev '^(p?nccl|tutti)[A-Z]')" ""
check "all 96 of NCCL's names are" same "$(exported nccl | wc -l)" 96
check "each with its pnccl twin" same "$(exported pnccl)" "$(exported nccl)"
check "all that nccl.h declares is exported" \
    same "$(declared nccl | grep -Fx -f <(exported nccl))" "$(declared nccl | grep . || echo none)"
check "tutti.h declares exactly the tutti names" same "$(declared tutti)" "$(exported tutti | sort)"
check "nccl.h declares every twin" same "$(declared nccl)" \
    "$(grep -o 'TUTTI_TWIN([A-Z][A-Za-z0-9]*' "$include/nccl.h" | cut -d'(' -f2 | sort)"
check "the stripped library is at most 10 MB" \
    test "$(strip -o "$scratch/stripped" "$library" && stat -c %s "$scratch/stripped")" -le 10000000

check "the sample uses every public macro" same "" "$(
    sed -n 's/^#define \(NCCL_[A-Z0-9_]*[A-Z0-9]\)\b.*/\1/p' "$include"/*.h |
        grep -vFx -f <(grep -ow 'NCCL_[A-Z0-9_]*' "$TUTTI_SRCDIR/t/build-sample.c")
)"
read -ra cc <<<"$TUTTI_TEST_CC -std=c11 -Wpedantic"
read -ra cxx <<<"$TUTTI_TEST_CXX -x c++"
read -ra cuda <<<"$TUTTI_TEST_CUDA_CPPFLAGS -DSAMPLE_USES_CUDA"
check "a C program without CUDA's headers" runs tutti "${cc[@]}" -DTUTTI_NO_CUDA_HEADERS
check "a C++ program without them" runs nccl "${cxx[@]}" -DTUTTI_NO_CUDA_HEADERS
if [ -n "$TUTTI_TEST_CUDA_HOME" ]; then
    check "a C program gets CUDA's headers from nccl.h" runs nccl "${cc[@]}" "${cuda[@]}"
    check "so does a C++ program" runs nccl "${cxx[@]}" "${cuda[@]}"
else
    skip "programs get CUDA's headers from nccl.h" "built without CUDA"
fi

check "make install with a space in DESTDIR" make -C "$TUTTI_BUILDDIR" install DESTDIR="$stage 2"
check "gives the same files" diff -r --no-dereference "$stage" "$stage 2"
check "make uninstall" make -C "$TUTTI_BUILDDIR" uninstall DESTDIR="$stage 2"
check "leaves nothing" same "$(find "$stage 2" ! -type d)" ""
done_testing
