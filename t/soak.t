#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# The soak on the test driver. Its argument is the seconds.
# shellcheck source=t/suite/soak.sh
. "$(dirname "$0")/suite/soak.sh"

use_test_driver
[ "$TUTTI_TEST_LEVEL" = full ] && usual=60 || usual=2
soak model "${1-$usual}"
