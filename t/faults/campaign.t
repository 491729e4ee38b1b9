#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The fault campaign over shared memory and TCP: a sample, or at the full level 2,000 runs.
# shellcheck source=t/faults/common.sh
. "$(dirname "$0")/common.sh"

use_hosts 4
use_saboteur
TUTTI_TEST_LINK="nsenter --target $$ --net $(cd "$(dirname "$0")" && pwd)/link port"
export NCCL_IB_DISABLE=1 TUTTI_TEST_LINK
if is_full; then
    many='*' some='*' few='[01]?'
elif is_quick; then
    many=00 some=00 few=00
else
    many='0?' some='0[01]' few=00
fi
set -- 4x1x1 "campaign/[kam]*-$some" "campaign/stop-$some" "campaign/syscall-$many" \
    -N host -H 0,1,1,2 4x1x1 "campaign/[kamdl]*-$some" "campaign/stop-$some" "campaign/syscall-$many"
if is_full; then
    set -- "$@" -H 0,1 2x1x1 'campaign/*' '!*/garble-*' \
        -r 7 -H 0-3 7x1x1 'campaign/*' '!*/garble-*' \
        -N - -H - 7x1x1 'campaign/[kams]*' -r 2 2x1x1 'campaign/[kams]*' -r 4
fi
if has_test_driver; then
    use_test_driver
    set -- "$@" -b model -N - -H - 3x1x1 "campaign/[kams]*-$few" \
        -N host -H 0,1,1 3x1x1 "campaign/[kamsdl]*-$few"
fi
suite "$@"
