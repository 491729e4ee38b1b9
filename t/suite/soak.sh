# SPDX-License-Identifier: BSD-3-Clause
# The layouts of the soak.
# shellcheck shell=sh source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

# soak BACKEND SECONDS: becomes the suite, and divides the time among the layouts.
soak() {
    case $2 in
    '' | 0* | *[!0-9]*) echo "Bail out! '$2' is no number of seconds" && exit 1 ;;
    esac
    export NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1
    tenth=$(($2 * 100))
    suite -b "$1" -T $((2 * tenth)) 1x4x1 soak 4x1x1 soak \
        -T "$tenth" -r 8 8x1x1 soak -r 7 1x7x1 soak \
        -r 3 -e TUTTI_FLAG_BITS=3 3x1x1 soak \
        -T $((tenth / 2)) -r 2 -e - 2x1x1 soak -r 4 1x1x4 soak 2x2x1 soak \
        -e NCCL_P2P_DISABLE=1 4x1x1 soak \
        -T "$tenth" -e - -H 0,0,1,1 4x1x1 soak
}
