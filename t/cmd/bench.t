#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti bench with host ranks: on Tutti, and on a mock that can be wrong, slow or dead.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

both_places=(--in-place --out-of-place)

names_tutti() {
    mkdir "$scratch/decoy" && cp "$mock" "$scratch/decoy/libnccl.so.2" &&
        LD_LIBRARY_PATH=$scratch/decoy all_right 1 -e 8 "${quick[@]}" &&
        has "$out" "# Library: $library" "Tutti $version through shared memory, as NCCL 2.27.7" \
            "host ranks as processes" "second communicator and its first call" \
            "a split and its first call"
}

moved() {
    local command
    command=$(unpack "$scratch/a b:c") && ln -s "$command" "$scratch/link" &&
        exits 0 "$scratch/link" bench -e 8 "${quick[@]}" && has "$out" "# Library: $scratch/a b:c/"
}

# gives COLUMNS CELLS ARGUMENT...
gives() {
    local columns=$1 expected=$2
    shift 2
    exits 0 "$tutti" bench --library "$mock" "${quick[@]}" "$@" &&
        same "$(cells "$columns")" "$expected"
}

buffers() {
    MOCK_FAULT=tell exits 0 "$tutti" bench --library "$mock" -e 8 -d double --offset 3 \
        "${both_places[@]}" "${quick[@]}" &&
        has "$err" "offset 24, in place 0" "offset 24, in place 1"
}

# caught FAULT ARGUMENT...: every point of 64 KiB shows wrong values, and none of 64 B does.
caught() {
    local fault=$1
    shift
    MOCK_FAULT=$fault exits 1 "$tutti" bench --library "$mock" -n 3 -r 2 -b 64 -e 64K -f 1024 \
        "${quick[@]}" "$@" && has "$out" "# FAILED" &&
        awk '!/^#/ { rows++; bad += ($1 > 64) != ($11 > 0) } END { exit bad || !rows }' "$out"
}

ragged() {
    MOCK_FAULT=tell all_right 1 alltoall --ragged --library "$mock" -n 5 -d int8 --sizes 5000 \
        "${quick[@]}" && sort -u "$err" | awk '/^mock send/ { sent[$3] += $5; got[$4] += $5; sizes[$5] }
            END { for (rank = 0; rank < 5; rank++) bad += sent[rank] != 5000 || got[rank] != 5000
                  for (size in sizes) kinds++
                  exit bad || kinds != 5 }'
}

whole_group() {
    MOCK_FAULT=flip exits 1 "$tutti" bench --library "$mock" --group 7 --sizes 4K "${quick[@]}" &&
        same "$(cells 11)" 7
}

last_element() {
    MOCK_FAULT=flip exits 1 "$tutti" bench broadcast --library "$mock" -b 9000001 -e 9000001 \
        -d uint8 "${quick[@]}" && same "$(cells 11)" 1
}

wrong_peer() {
    MOCK_FAULT=flip exits 1 "$tutti" bench --against "$mock" -b 1K -e 4K "${quick[@]}" &&
        same "$(cells 11,13)" "0 0 0 1" && same "$(cells 14 | wc -w)" 1
}

# stops FAULT MODE TEXT...: the run fails, says where, and keeps the points before that.
stops() {
    local fault=$1 mode=$2
    shift 2
    MOCK_FAULT=$fault exits 1 "$tutti" bench --library "$mock" -n 3,2 "--$mode" -b 512 -e 8K \
        "${quick[@]}" && same "$(cells 1)" 512 && has "$out" "the run did not finish" &&
        has "$err" "during all_reduce of 2048 B, float sum" "with 3 $mode on $mock" "$@"
}

ranks_follow_the_command() {
    MOCK_FAULT=hang "$tutti" bench --library "$mock" -n 2 -b 4K >"$out" 2>"$err" &
    local command=$! ranks rank
    soon grep -q "mock rank hangs" "$err"
    read -ra ranks <"/proc/$command/task/$command/children"
    kill -KILL "$command"
    same "${#ranks[@]}" 2 || return
    for rank in "${ranks[@]}"; do
        soon in_state "$rank" Z || return
    done
}

slowest_rank_counts() {
    MOCK_FAULT=slow exits 0 "$tutti" bench --library "$mock" -b 4K -e 4K --batches 1 &&
        awk '!/^#/ { time = $8 } END { exit time < 2000 }' "$out"
}

# told PATTERN: what the mock's ranks said of their variables, each thing once.
told() {
    sed -n "s/^mock rank \(.*\) of .*: $1/\1:/p" "$err" | sort -u | xargs
}

hosts() {
    local expected=$1
    shift
    MOCK_FAULT=ranks all_right 1 --library "$mock" -e 8 "${quick[@]}" "$@" &&
        same "$(told 'NCCL_HOSTID=.*-')" "$expected" &&
        has "$out" "# Settings: NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket"
}

# Only the second variant is slow, and only the first is wrong.
variants() {
    exits 1 "$tutti" bench --library "$mock" --against "$mock" -b 4K -e 4K "${quick[@]}" \
        --against-env MOCK_FAULT=flip --against-env ' A=1  MOCK_FAULT=slow' &&
        same "$(cells 11,13,16,17,19)" "0 0 1 - 0" &&
        awk '!/^#/ { exit $18 < 2000 }' "$out" && has "$out" "# Score: " "# Score with  A=1 " &&
        ! grep "# Score with MOCK_FAULT=flip" "$out"
}

network() {
    MOCK_FAULT=ranks exits 0 "$tutti" bench --suite network --device host --library "$mock" \
        --against "$mock" -e 4K "${quick[@]}" "$@"
}

network_suite() {
    network -n 2 && same "$(cells 1 | wc -w)" 21 && has "$out" "2 host ranks as processes on 2 hosts" \
        "# Score with NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=2" &&
        same "$(grep -c NCCL_HOSTID "$err") $(grep -c NCCL_SOCKET_NTHREADS=2 "$err")" "12 4" &&
        network --ordinary --against-env '' && ! grep NTHREADS "$out" "$err"
}

idle() {
    SECONDS=0
    all_right 1 --idle -e 8 --timeout 2 && same "$(cells 7)" idle && [ "$SECONDS" -ge 3 ]
}

json_variants() {
    network --ordinary all_reduce --against-env MOCK_FAULT=slow --json - &&
        perl -MJSON::PP -0777 -ne '
            my $report = decode_json($_);
            my ($run, $variant) = ($report->{runs}[1], $report->{variants}[0]);
            my $point = $run->{points}[1];
            my $slow = $point->{variants}[0];
            exit !($run->{hosts} == 4 && $run->{variants}[0]{file} && $slow->{time_us} > 2000 &&
                abs($slow->{ratio} * $point->{time_us} / $slow->{time_us} - 1) < 1e-4 &&
                $variant->{env} eq "MOCK_FAULT=slow" && $variant->{scores}[-1]{points} == 8)' "$out"
}

# Twelve points, on half of which the mock is slow.
json() {
    MOCK_FAULT=slow exits 0 "$tutti" bench all_reduce,all_gather,broadcast -n 3 -b 1K -e 16K -f 16 \
        --threads --processes "${quick[@]}" "$@"
}

json_file() {
    local name=$scratch/$'a "quoted"\tlib\\é.so'
    cp "$mock" "$name" && json --against "$name" --json "$scratch/json" &&
        perl "$TUTTI_SRCDIR/t/cmd/check-json.pl" "$library" "$name" <"$scratch/json" &&
        grep -E '^# all +all +12 ' "$out"
}

json_output() {
    cp "$mock" "$scratch/"$'\xff.so' && json --against "$scratch/"$'\xff.so' --json - &&
        perl "$TUTTI_SRCDIR/t/cmd/check-json.pl" "$library" "$scratch/?.so" <"$out"
}

json_corners() {
    exits 0 "$tutti" bench all_reduce --suite corners \
        --device host --library "$mock" --against "$library" -n 3,4 --threads -e 28K \
        --corner ranks,odd,misaligned,types,group,sizes "${quick[@]}" --json - &&
        perl "$TUTTI_SRCDIR/t/cmd/check-corners.pl" <"$out"
}

json_failure() {
    MOCK_FAULT=crash exits 1 "$tutti" bench --library "$mock" -e 4K "${quick[@]}" --json - &&
        has "$out" '"ok": false' '"complete": false' '"size": 512'
}

check "the header proves that Tutti served, whatever the loader would find" names_tutti
check "a moved installation uses its own library" moved
check "every collective, type and operator, as threads" all_right 552 all -d all -o all -n 3 -r 1 \
    -b 3001 -e 3001 --offset 1 --threads "${both_places[@]}" "${quick[@]}"
check "every collective past a period of the data, as processes" all_right 32 all -n 1,2 \
    -b 600001 -e 600001 "${both_places[@]}" "${quick[@]}"
check "groups of every collective, also ragged" all_right 32 all -n 3,4 --group 3 --ragged \
    --sizes 1001 --offset 1 "${both_places[@]}" "${quick[@]}"
check "adapted iterations, in both modes" all_right 4 -n 2 -e 64K -f 8192 --threads --processes
check "a library that rounds at every hop passes" all_right 216 -d all -o all -n 3,8,11 \
    -b 4K -e 4K --threads --library "$mock" "${quick[@]}"
check "a library without the newer collectives passes" all_right 16 all -n 3 -r 2 -b 4K -e 4K \
    --library "$mock" "${both_places[@]}" "${quick[@]}"

check "sizes with suffixes" gives 1 "1536 49152 1572864" broadcast -b 1.5k -e 2MiB -f 32
check "odd sizes and a fractional factor" gives 1 "101 151 227" -d int8 -b 101 -e 300 -f 1.5
check "sizes round to whole blocks, once each" gives 1,2 "12 1 24 2 60 5" all_gather -n 3 -b 1 \
    -e 64 -f 2
check "the operator and root columns" gives 4,5 "max -1 max 1 none 1" reduce,scatter all_reduce \
    -o max -r 1 -e 8
check "options narrow a suite" gives 1,3,7 "8 float ordinary 16 float ordinary \
8 bfloat16 ordinary 16 bfloat16 ordinary" -e 16 broadcast --suite host -n 2
check "a list of sizes" gives 1 "4096 12 1048576" --sizes 4K,12,1M
check "a ragged all-to-all is uneven, and moves as much as an even one" ragged
check "the library gets the offset and the placement" buffers

check "one wrong bit is caught in every collective" caught flip all "${both_places[@]}"
check "one wrong bit is caught in every type and operator" caught flip -d all -o all
check "a byte left unwritten is caught" caught short all -d int8,float
check "data from an earlier call is caught" caught stale all_reduce,all_gather -d float,int32
check "a fault in the timed calls alone is caught" caught later -d float
check "a wrong bit is caught in a ragged all-to-all" caught flip alltoall --ragged
check "every call of a group is checked" whole_group
check "the last element of a large buffer is checked" last_element
check "a wrong peer fails the run, and gets no ratio" wrong_peer

check "a rank that is killed" stops crash processes "rank 2 was killed by signal 9"
check "a rank that exits early" stops quit processes "rank 2 exited with status 0"
check "a call that fails in a thread" stops error threads "rank 2: ncclAllReduce gave error 3"
check "an asynchronous error" stops async processes "rank 2: the communicator gave error 6"
MOCK_FAULT=hang check "a rank that hangs" refuses "no progress for 1 s" \
    "$tutti" bench --library "$mock" -b 4K --timeout 1
MOCK_FAULT=init check "a rank that cannot join" refuses "during start-up" \
    "$tutti" bench --library "$mock"
check "the ranks end when the command is killed" ranks_follow_the_command
check "a missing library" refuses "$scratch/none.so: cannot open" \
    "$tutti" bench -e 8 --against "$scratch/none.so"
check "a library of another kind" refuses "libm.so.6 is no libnccl" \
    "$tutti" bench --library libm.so.6
check "a slow rank sets the time" slowest_rank_counts

check "ranks are dealt to hosts in blocks" hosts "0:0 1:0 2:0 3:1 4:1" -n 5 --hosts 2
check "every type and operator, on uneven hosts" all_right 144 all_reduce -d all -o all -n 4,5 \
    --hosts 3 -b 3001 -e 3001 "${quick[@]}"
check "a host for each rank" hosts "0:0 1:1 2:2" -n 3 --hosts each
check "each variant of the other library gets its own variables" variants
check "the network suite" network_suite
check "idle launches follow a second of rest each" idle

if configured HAVE_JANSSON; then
    check "JSON beside the table: bandwidths, ratios and scores" json_file
    check "JSON on standard output, with a path that is not UTF-8" json_output
    check "JSON with hosts and a variant" json_variants
    check "JSON with corners and their neighbours" json_corners
    check "JSON after a failure" json_failure
    check "an unwritable JSON file" refuses "cannot write $scratch/no/json" \
        "$tutti" bench --json "$scratch/no/json"
else
    check "--json is refused" refuses "needs a build with jansson" "$tutti" bench --json -
fi
configured HAVE_CUDA ||
    check "--device gpu is refused" refuses "no CUDA support" "$tutti" bench --device gpu

done_testing
