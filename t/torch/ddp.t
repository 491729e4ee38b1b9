#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# An unchanged PyTorch DDP training on four processes that share the GPUs: as one host, and as two.
# shellcheck source=t/suite/common.sh
. "$(dirname "$0")/../suite/common.sh"

python=${PYTHON:-python3}
"$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' 2>/dev/null ||
    skip_all "$python has no PyTorch"
"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
    skip_all "PyTorch sees no GPU"

# The command alone must put Tutti in place.
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#"$TUTTI_BUILDDIR/.libs"}
LD_LIBRARY_PATH=${LD_LIBRARY_PATH#:}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# train TITLE [WRAPPER...]: prints the training's checks without their numbers, and how it ended.
train() {
    title=$1
    shift
    verdict=ok
    timeout $((2 * deadline + 60)) "$TUTTI_BUILDDIR/src/cmd/tutti" run -n 4 --grace 5 -- \
        "$@" "$python" "$(dirname "$0")/ddp.py" >"$scratch/output" || verdict='not ok'
    sed -E "/^1\.\./d; s/^((not )?ok) [0-9]+ -/\1 - $title:/" "$scratch/output"
    grep -q '^1\.\.' "$scratch/output" || verdict='not ok'
    echo "$verdict - $title: the training ran to its end"
}

{
    train "one host"
    # shellcheck disable=SC2016 # each rank's shell has its own RANK
    train "two hosts" env NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1 NCCL_DEBUG=INFO \
        NCCL_DEBUG_FILE="$scratch/log.%p" sh -c 'NCCL_HOSTID=$((RANK / 2)) exec "$@"' sh
    [ "$(grep -ls 'nranks 4 .* path tcp ' "$scratch"/log.* | wc -l)" = 4 ] || printf 'not '
    echo "ok - two hosts: every rank used TCP"
} | awk '/^(not )?ok / { failed += /^not/; sub(/ok/, "ok " ++count) } { print }
    END { print "1.." count; exit failed > 0 }'
