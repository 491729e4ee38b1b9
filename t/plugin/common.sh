# SPDX-License-Identifier: BSD-3-Clause
# What the scripts that load the strict plugin share.
# shellcheck shell=bash
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"

plugins=$TUTTI_BUILDDIR/t/plugin/.libs
export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$plugins STRICT_TALLY=$scratch/tally NCCL_NET_GDR_LEVEL=SYS

# strictly COMMAND...: it succeeds with a new tally, in which there is no breach.
strictly() {
    : >"$STRICT_TALLY"
    "$@" && ! grep breach "$STRICT_TALLY"
}

# tallied WORD: prints the distinct numbers that follow it in the tally.
tallied() {
    awk -v word="$1" '$1 == word { print $2 }' "$STRICT_TALLY" | sort -nu | xargs
}

# suite VERSION ARGUMENT...
suite() {
    NCCL_NET_PLUGIN=strict$1 strictly "$TUTTI_BUILDDIR/t/suite/suite" -s "${TUTTI_TEST_SEED:-1}" \
        -d "${TUTTI_TEST_DEADLINE:-60}" "${@:2}"
}

# on_gpus COMMAND...: in place of the one for verbs, as the plugin needs no shim.
on_gpus() {
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$TUTTI_BUILDDIR/t/cuda/.libs "$@"
}
