#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite over four Soft-RoCE devices, which the ranks of each host divide.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"
use_guest 4
export NCCL_NET=IB

# suite LAYOUT-ARGUMENT... -- SAMPLE...: the full level runs all cases in place of the sample.
suite() {
    local arguments=(-s "${TUTTI_TEST_SEED:-1}" -d "${TUTTI_TEST_DEADLINE:-300}" -t 48)
    while [ "$1" != -- ]; do arguments+=("$1") && shift; done
    if is_full; then set -- -- '!vast'; fi
    carries '0 1 2 3' "$TUTTI_BUILDDIR/t/suite/suite" "${arguments[@]}" "${@:2}"
}

check "host ranks, 2 + 2" suite -P verbs -H 0,1 4x1x1 -- ranks/4 comm/queries
done_testing
