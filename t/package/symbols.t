#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# A name that the library has exported stays: programs that use it would no longer start.
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"

promised=$(sed 'p; s/^nccl/pnccl/' "$TUTTI_SRCDIR/t/package/symbols.txt" | sort -u)

# names NM-ARGUMENT...
names() {
    nm --defined-only --extern-only "$@" | awk 'NF == 3 { print $3 }' | sort
}

exported=$(names -D "$TUTTI_BUILDDIR/.libs/libnccl.so")
check "no exported name has disappeared" \
    same "$(comm -23 <(echo "$promised") <(echo "$exported"))" ""
check "t/package/symbols.txt lists every exported name" \
    same "$(comm -13 <(echo "$promised") <(echo "$exported"))" ""
if [ -n "$(variable "$TUTTI_BUILDDIR" STATIC_ARCHIVES)" ]; then
    check "the static library has the same names, and no others" \
        diff <(names "$TUTTI_BUILDDIR/libnccl_static.a") <(echo "$exported")
else
    skip "the static library's names" "it is not built"
fi
done_testing
