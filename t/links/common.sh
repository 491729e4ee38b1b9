# SPDX-License-Identifier: BSD-3-Clause
# Steers a job of traffic.c in the current folder.
# shellcheck shell=bash

# eventually COMMAND...: waits until it succeeds, while no rank has ended.
eventually() {
    local deadline=$((SECONDS + ${TUTTI_TEST_DEADLINE:-60})) pid
    until "$@" >/dev/null 2>&1; do
        for pid in "${pids[@]}"; do
            [ -z "$pid" ] || kill -0 "$pid" || "$@" || ! echo "a rank ended before: $*" || return
        done
        [ $SECONDS -lt $deadline ] || ! echo "gave up on: $*" || return
        sleep "${glance:-0.05}"
    done
}

# traffic_start RANKS COMMAND...: starts the next rank under that command.
traffic_start() {
    : >>rounds
    "${@:2}" "$TUTTI_BUILDDIR/t/links/traffic" ${#pids[@]} "$1" >"log.${#pids[@]}" 2>&1 &
    pids+=($!)
}

has_rounds() {
    local dots
    read -r dots <rounds
    [ ${#dots} -ge "$1" ]
}

# goes_on [ROUNDS]: the job does so many more. The first may have been all but done.
goes_on() {
    local dots
    read -r dots <rounds
    eventually has_rounds $((${#dots} + ${1:-2}))
}

# rank_ends RANK STATUS
rank_ends() {
    local status=0
    timeout "${TUTTI_TEST_DEADLINE:-60}" tail --pid "${pids[$1]}" -s 0.05 -f /dev/null ||
        ! echo "rank $1 does not end" || return
    wait "${pids[$1]}" || status=$?
    pids[$1]=
    [ "$status" = "$2" ] || ! echo "rank $1 exited with $status, not $2"
}

# finishes: every rank ends well when it is told to.
finishes() {
    local rank
    touch stop
    for rank in "${!pids[@]}"; do
        rank_ends "$rank" 0 || return
    done
}

# logged PATTERN [RANK]
logged() {
    # shellcheck disable=SC2086 # a pattern
    grep -Eq -- "$1" log.${2:-*} || ! echo "no log says '$1'"
}
