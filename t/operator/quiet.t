#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Eight communicators use under 1% of a core while they are idle, or wait for a late rank. This
# counts the threads' processor time, which a busy machine does not add to.
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
[ -z "$TUTTI_TEST_SANITIZER" ] || skip_all "a sanitizer multiplies processor time"

# The first moments of a wait cost the most, so a short one on eight communicators says little.
span=3000 kinds=(idle late)
! is_full || span=30000 kinds+=(late-on-all)
eight=(init init init init init init init init)

# launch FOLDER 'HOST...' STEP...: the jobs only sleep, so they run side by side.
launch() {
    local pids=()
    mkdir "$scratch/$1" && cd "$scratch/$1" && start_all "${@:2}"
}

# measure NAME 'HOST...' [STEP]
measure() {
    local kind steps
    for kind in "${kinds[@]}"; do
        steps=("${eight[@]}" sum=100000 sync cpu "1:sleep=$span" sum=1 sync cpu=share)
        [ "$kind" != late ] || steps=("${steps[@]:7}")
        [ "$kind" != idle ] || steps=("${steps[@]:0:11}" "sleep=$span" cpu=share sum=1 sync)
        launch "$1-$kind" "${@:2}" "${steps[@]}"
        names+=("$1-$kind")
    done
}

# quiet FOLDER: a host rank waits in the caller's thread, so that counts too. TCP always has threads.
quiet() {
    cat "$scratch/$1"/log.* && awk -v name="$1" '
        /^share:/ { under += $10 + (name !~ /^gpu/) * $7 < 1 && ($10 > 0 || name !~ /tcp/) }
        END { exit under != 2 }' "$scratch/$1"/log.*
}

export TUTTI_STALL_REPORT=0
names=()
measure memory 'a a'
measure tcp 'a b'
if is_full && configured HAVE_CUDA && nvidia-smi -L >/dev/null 2>&1; then
    TUTTI_DEVICE=gpu measure gpu 'a a' gpu
    TUTTI_DEVICE=gpu measure gpu-tcp 'a b' gpu
else
    skip "GPU ranks" "they need a GPU, and TUTTI_TEST_LEVEL=full"
fi
wait
for name in "${names[@]}"; do
    check "$name" quiet "$name"
    sed 's/^/# /' "$scratch/$name"/log.*
done
done_testing
