# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=sh source=t/suite/common.sh
. "$(dirname "$0")/../suite/common.sh"
# shellcheck source=t/suite/hosts.sh
. "$(dirname "$0")/../suite/hosts.sh"

is_full() {
    [ "$TUTTI_TEST_LEVEL" = full ]
}

has_test_driver() {
    [ -e "$TUTTI_BUILDDIR/t/cuda/.libs/libcuda.so.1" ]
}

use_saboteur() {
    TUTTI_TEST_WRAPPER="env LD_PRELOAD=$TUTTI_BUILDDIR/t/faults/.libs/saboteur.so
        ${TUTTI_TEST_WRAPPER-}"
    export ASAN_OPTIONS="verify_asan_link_order=0:${ASAN_OPTIONS-}"
}

# Makes one TAP stream of several. One that ends without its plan is a failure.
tap_join() {
    awk -v streams="$1" '/^1\.\./ { streams--; next }
        /^(not )?ok / { failed += /^not/; sub(/ok [0-9]+/, "ok " ++count) } { print; fflush() }
        END { if (streams) print "not ok " ++count " - every part ran to its end"
              print "1.." count; exit failed || streams }'
}
