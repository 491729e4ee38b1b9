# SPDX-License-Identifier: BSD-3-Clause
# Runs jobs of t/operator/job as t/meet does, and asks the command about them.
# shellcheck shell=bash
# shellcheck source=t/meet/common.sh
. "$TUTTI_SRCDIR/t/meet/common.sh"

tutti=$TUTTI_BUILDDIR/src/cmd/tutti
export NCCL_SOCKET_IFNAME=lo

start() {
    NCCL_HOSTID=$1 "$TUTTI_BUILDDIR/t/operator/job" "${@:2}" >"log.${#pids[@]}" 2>&1 &
    pids+=($!)
}

on_model() {
    export LD_LIBRARY_PATH=$TUTTI_BUILDDIR/t/cuda/.libs:$LD_LIBRARY_PATH TUTTI_DEVICE=gpu
    "$@"
}

# query FILE EXPRESSION: evaluates Perl with the file's JSON in $_, and prints the values.
query() {
    perl -MJSON::PP -0777 -CO -ne '$_ = decode_json($_);
        my @c = @{$_->{communicators} // []};
        my @r = @{$c[0]{ranks} // []} if @c;
        print join " ", map { $_ // "null" } '"$2" "$1"
}

# shows EXPRESSION EXPECTED: in the job's status, where @c has the communicators and @r the first
# one's ranks.
shows() {
    "$tutti" status --json "${pids[@]}" >status.json && same "$(query status.json "$1")" "$2"
}

# comes EXPRESSION EXPECTED: the same, sooner or later.
comes() {
    local deadline=$((SECONDS + 60))
    until shows "$@" >last; do
        [ $SECONDS -lt $deadline ] || ! cat last status.json || return
        sleep 0.1
    done
}

# has FILE PATTERN...
has() {
    local pattern
    for pattern in "${@:2}"; do
        grep -Eq -- "$pattern" "$1" && continue
        echo "no '$pattern' in $1:" && cat "$1"
        return 1
    done
}
