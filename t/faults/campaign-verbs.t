#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The fault campaign over Soft-RoCE, and aborts whose buffers a NIC may still reach.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"
is_full || skip_all "only TUTTI_TEST_LEVEL=full runs it; t/verbs/suite.t has a sample"
use_guest 2
# Soft-RoCE never gives up when its retry count is 7.
export NCCL_NET=IB NCCL_IB_TIMEOUT=14 NCCL_IB_RETRY_CNT=3
export TUTTI_TEST_LINK="$TUTTI_SRCDIR/t/faults/link p"

LD_PRELOAD=$TUTTI_BUILDDIR/t/faults/.libs/saboteur.so exec "$TUTTI_BUILDDIR/t/suite/suite" \
    -s "${TUTTI_TEST_SEED:-1}" -d "${TUTTI_TEST_DEADLINE:-120}" \
    -H 0,1 2x1x1 fatal/refill-registered -H 0,1,1 3x1x1 'campaign/*-0[0-3]' '!*/garble-*'
