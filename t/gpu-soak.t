#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The soak on real GPUs. Its argument is the seconds.
# shellcheck source=t/suite/soak.sh
. "$(dirname "$0")/suite/soak.sh"

[ "$TUTTI_TEST_LEVEL" = full ] && usual=300 || usual=20
soak gpu "${1-$usual}"
