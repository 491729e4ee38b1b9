#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Ranks in containers, short of descriptors, at rest, and with a driver that refuses them.
# shellcheck source=t/faults/common.sh
. "$(dirname "$0")/common.sh"

export NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1
set -- -t 48 3x1x1 'process/container-*' 'process/rest-*' process/few-descriptors \
    -H 0,1 3x1x1 process/container-all 'process/rest-*' process/few-descriptors \
    -r 64 -H - 64x1x1 process/few-descriptors \
    -H 0-7 64x1x1 process/few-descriptors -r 4 -H -
if has_test_driver; then
    use_test_driver
    if is_full; then uses='*'; else uses=1; fi
    set -- "$@" -b model 3x1x1 process/container-all 'process/rest-*' "driver/*-$uses" \
        -H 0,1 3x1x1 process/container-all 'process/rest-*' "driver/*-$uses"
fi
suite "$@"
