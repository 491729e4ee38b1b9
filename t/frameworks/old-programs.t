#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Programs with the config structs of NCCL 2.15 and 2.18 share one library, and one communicator.
TUTTI_SRCDIR=$(dirname "$0")/../..
# shellcheck source=t/suite/common.sh
. "$TUTTI_SRCDIR/t/suite/common.sh"
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
programs=$TUTTI_BUILDDIR/t/frameworks

check "both get the sum" same \
    "$(timeout "$deadline" "$programs/old-2.15" | timeout "$deadline" "$programs/old-2.18")" \
    "$((21505 + 21805)) $((21505 + 21805))"
done_testing
