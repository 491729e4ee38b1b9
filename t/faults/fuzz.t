#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Damaged settings, files, ids and messages, where nothing but loopback can be reached.
# shellcheck source=t/faults/common.sh
. "$(dirname "$0")/common.sh"

isolate
mount -t tmpfs none /run
ip link set lo up
cd /run
use_saboteur
if is_full; then rounds=50000 runs='*'; else rounds=1500 runs='0[0-3]'; fi
{
    # Each refusal is a warning too.
    "$TUTTI_BUILDDIR/t/faults/fuzz" "${TUTTI_TEST_SEED:-1}" $rounds >tap 2>log ||
        grep -av 'NCCL WARN' log >&2
    grep -aE '^(not ok |ok |1\.\.|# )' tap
    suite -r 3 3x1x1 "campaign/garble-$runs" -H 0,1 2x1x1 "campaign/garble-$runs" \
        -r 4 -H 0,0,1,2 4x1x1 "campaign/garble-$runs"
} | tap_join 2
