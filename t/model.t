#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite on GPU ranks of the test driver.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/suite/common.sh"

use_test_driver
suite -b model -t 8 4x1x1 \
    -t 16 1x4x1 \
    1x1x4 '!model/*' \
    17x1x1 'ranks/*'
