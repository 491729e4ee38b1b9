# SPDX-License-Identifier: BSD-3-Clause
# What the tests of the tutti command share.
# shellcheck shell=bash disable=SC2034

# shellcheck source=t/build-common.sh
. "${TUTTI_SRCDIR:?run this through make check or t/launch}/t/build-common.sh"

tutti=$TUTTI_BUILDDIR/src/cmd/tutti
library=$(realpath "$TUTTI_BUILDDIR/.libs/libnccl.so.2")
mock=$(realpath "$TUTTI_BUILDDIR/t/cmd/.libs/mock-nccl.so")
version=$(variable "$TUTTI_BUILDDIR" TUTTI_BUILD_VERSION)
out=$scratch/out
err=$scratch/err
quick=(--iterations 1 --batches 1)
open_mpirun=("$(command -v mpirun.openmpi || echo orterun)" --allow-run-as-root --oversubscribe)

unset "${!NCCL_@}" CUDA_DEVICE_MAX_CONNECTIONS CUDA_VISIBLE_DEVICES LD_AUDIT GLIBC_TUNABLES
unset "${!SLURM_@}" "${!PMI_@}" "${!PMIX_@}" "${!OMPI_COMM_@}" WORLD_SIZE
export NCCL_CONF_FILE=/dev/null TUTTI_DEVICE=host

# exits STATUS COMMAND...: runs the command, with its output in $out and $err.
exits() {
    local expected=$1 status=0
    shift
    timeout --kill-after=5 120 "$@" >"$out" 2>"$err" || status=$?
    cat "$out" "$err"
    same "$status" "$expected"
}

# has FILE TEXT...
has() {
    local file=$1 text
    shift
    for text; do
        grep -qF -- "$text" "$file" || ! echo "missing: $text" || return
    done
}

# cells COLUMN[,...]: prints those columns of each point in the table, all on one line.
cells() {
    grep -v '^#' "$out" | sed 's/^ *//' | tr -s ' ' | cut -d ' ' -f "$1" | xargs
}

# all_right POINTS ARGUMENT...: tutti bench passes, with a row for each point and none wrong.
all_right() {
    local points=$1
    shift
    exits 0 "$tutti" bench "$@" && has "$out" "# OK: 0 wrong values" &&
        same "$(awk '!/^#/ && $11 == "0"' "$out" | wc -l)" "$points"
}

# one_report POINTS RANKS LAUNCHER: a launcher's ranks have printed one table, with none wrong.
one_report() {
    same "$(grep -c '^# OK: 0 wrong' "$out") $(cells 1 | wc -w)" "1 $1" &&
        grep -E "^# $2 .*from the launcher \($3\)" "$out"
}

# in_state PID LETTERS: an orphan that has ended may stay a zombie where nothing reaps it.
in_state() {
    local state
    state=$(sed 's/.*) \(.\).*/\1/' "/proc/$1/stat" 2>/dev/null) || state=Z
    [[ $2 == *"$state"* ]]
}

# unpack ROOT: lays the files out as if the installed tree had been moved; prints the command.
unpack() {
    local bin lib private
    bin=$1$(variable "$TUTTI_BUILDDIR" bindir)
    lib=$1$(variable "$TUTTI_BUILDDIR" libdir)
    private=$1$(variable "$TUTTI_BUILDDIR" pkglibdir)
    mkdir -p "$bin" "$private" && cp "$tutti" "$bin" && cp "$library" "$lib/libnccl.so.2" &&
        cp "$TUTTI_BUILDDIR/src/cmd/redirect.so" "$private" && echo "$bin/tutti"
}
