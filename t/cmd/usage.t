#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The command line of tutti: help, version and bad input.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

prints() {
    local text=$1
    shift
    exits 0 "$tutti" "$@" && has "$out" "$text"
}

documented() {
    local options
    mapfile -t options < <("$tutti" "$1" --help | grep -oE -- '--[a-z-]+' | sort -u)
    cat "$TUTTI_SRCDIR"/docs/{command,operating}.md >"$scratch/manual"
    [ "${#options[@]}" -gt 2 ] && has "$scratch/manual" "${options[@]}"
}

rejected() {
    local text=$1
    shift
    exits 2 "$tutti" "$@" && has "$err" "$text" "--help" && [ ! -s "$out" ]
}

full_disk() {
    "$tutti" --version >/dev/full
}

check "--version" prints "tutti $version" --version
check "--help" prints "  bench  " --help
check "bench --help" prints "--against LIB" bench --help
check "run --help" prints "MASTER_PORT" run -h
for command in bench doctor monitor run status; do
    check "the options of $command are documented" documented $command
done
check "lost output is an error" refuses "cannot write to standard output" full_disk

while IFS='|' read -r arguments text; do
    read -ra words <<<"$arguments"
    check "tutti $arguments" rejected "$text" "${words[@]}"
done <<'END'
|no command given
%s%n|unknown command '%s%n'
bench all_reduce,nope|unknown collective 'nope'; choose from all_reduce, reduce,
bench all_reduce,|unknown collective ''
bench --nope|unknown option '--nope'
bench -x|unknown option '-x'
bench --threads=2|unknown option '--threads=2'
bench -n|-n needs a value
bench -n 0|--ranks takes a whole number from 1
bench -n 2,-4|not '-4'
bench -n 99999999999999999999999|--ranks takes
bench -d int16|unknown type 'int16'
bench -o xor|unknown operator 'xor'
bench -b 0|--min-bytes takes a size
bench -b 4Q|not '4Q'
bench -e 1e300|--max-bytes takes a size
bench -b 2M -e 1M|--min-bytes (2097152) is above --max-bytes (1048576)
bench --sizes 1K,|--sizes takes a size
bench --sizes 1K -e 2K|--sizes takes the place of
bench --group 0|--group takes a whole number from 1
bench --ragged|--ragged needs alltoall
bench --enqueue|--enqueue needs GPU ranks
bench --corner odd|--corner needs --suite corners
bench --suite corners --offset 1|the corners suite chooses its own
bench --suite corners --device host --corner huge -e 1M|leave none of the suite's points
bench -f 1|--factor takes
bench -f nan|--factor takes
bench -i 0|--iterations takes
bench --batches 1.5|--batches takes
bench --offset -1|--offset takes
bench --device tpu|unknown device 'tpu'
bench --suite all|unknown suite 'all'
bench --against=|--against needs a file's name
bench -n 4,2 -r 2|--root 2 is not one of 2 ranks
bench --device host --graph|--graph needs GPU ranks
bench alltoall --in-place|alltoall has no in-place form
bench --hosts all|--hosts takes a whole number
bench --hosts 3 -n 4,2|2 ranks cannot fill 3 hosts
bench --suite network --device host --threads|--threads cannot be on several hosts
bench --against-env A=1|--against-env needs --against
bench --against x --against-env A|takes words such as NAME=VALUE, not 'A'
bench --launcher ssh|unknown launcher 'ssh'
run|no program to run
run -n 2 --|no program to run
run -n two true|--ranks takes
run --grace soon true|--grace takes
status all|PID takes a whole number
doctor gpu|unknown check 'gpu'
doctor --timeout 0|--timeout takes
monitor now|unexpected argument 'now'
monitor -o /|--output takes the name of a plain file
monitor --listen 9427|--listen takes HOST:PORT
monitor --listen 127.0.0.1:http|the port of --listen takes
END

done_testing
