# SPDX-License-Identifier: BSD-3-Clause
# Runs jobs of t/meet/rank. Each check has a folder of its own, with a log for each process.
# shellcheck shell=bash
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
# shellcheck source=t/suite/hosts.sh
. "$TUTTI_SRCDIR/t/suite/hosts.sh"

unset "${!NCCL_@}" TUTTI_PORT_RANGE TUTTI_STALL_REPORT
export LD_LIBRARY_PATH=$TUTTI_BUILDDIR/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export NCCL_CONF_FILE=/dev/null TUTTI_DEVICE=host

# Results, as exit codes.
# shellcheck disable=SC2034
OK=0 SYSTEM=2 ARGUMENT=4 USAGE=5 REMOTE=6

# The steps of a plain job.
# shellcheck disable=SC2034
JOB=(0:make=id take=id init sum destroy idle)

# start HOST RANK RANKS STEP...: one process, under the command that host_command HOST sets.
start() {
    local command
    host_command "$1"
    "${command[@]}" "$TUTTI_BUILDDIR/t/meet/rank" "${@:2}" >"log.${#pids[@]}" 2>&1 &
    pids+=($!)
}

# start_all 'HOST...' STEP...: a rank on each of the hosts.
start_all() {
    local hosts rank
    read -ra hosts <<<"$1"
    for rank in "${!hosts[@]}"; do
        start "${hosts[rank]}" "$rank" ${#hosts[@]} "${@:2}"
    done
}

# ends INDEX CODE: the process that was started as that number exits with the code.
ends() {
    local code=0
    wait "${pids[$1]}" || code=$?
    pids[$1]=
    [ "$code" = "$2" ] || ! echo "process $1 exited with $code, not $2"
}

# all_end CODE: so do all that are left.
all_end() {
    local i
    for i in "${!pids[@]}"; do
        [ -z "${pids[i]}" ] || ends "$i" "$1" || return
    done
}

# says INDEX PATTERN: that process's log has a line that matches.
says() {
    grep -Eq -- "$2" "log.$1" || ! echo "process $1 does not say '$2'"
}

# job NAME COMMAND...
job() {
    check "$1" in_folder "${@:2}"
}

# succeeds 'HOST...' [STEP...]
succeeds() {
    [ $# -gt 1 ] || set -- "$1" "${JOB[@]}"
    start_all "$@"
    all_end $OK
}

# with NAME=VALUE... COMMAND...
with() {
    while [[ $1 == *=* ]]; do
        export "${1?}"
        shift
    done
    "$@"
}
