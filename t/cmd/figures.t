#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# bench/run on the test driver, and the chart and tables that are made of its results.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

configured HAVE_CUDA || skip_all "built without CUDA"
configured HAVE_JANSSON || skip_all "built without jansson"
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || skip_all "there is no Python 3.10"
unset TUTTI_DEVICE
export LD_LIBRARY_PATH=$TUTTI_BUILDDIR/t/cuda/.libs FAKE_CUDA_GPUS=1 PYTHONDONTWRITEBYTECODE=1 \
    CUDA_MPS_PIPE_DIRECTORY=$scratch/pipes PATH=$scratch/bin:$PATH
bench=$TUTTI_SRCDIR/bench
results=$scratch/results

mkdir "$scratch/bin" "$scratch/pipes"
printf '#!/bin/sh\necho "GPU 0: a model"\n' >"$scratch/bin/nvidia-smi"
cat >"$scratch/bin/nvidia-cuda-mps-control" <<END
#!/bin/sh
echo "\${1:-\$(cat)} \$CUDA_MPS_PIPE_DIRECTORY" >>'$scratch/mps'
END
chmod +x "$scratch"/bin/*

# runs STATUS SUITE... -- ARGUMENT...
runs() {
    local status=$1
    shift
    : >"$scratch/mps"
    exits "$status" "$bench/run" --tutti "$tutti" --against "$library" --out "$results" "$@" \
        "${quick[@]}"
}

# The daemon is started and ended, in a folder that is not the user's.
own_mps() {
    same "$(cut -d ' ' -f 1 "$scratch/mps" | xargs)" "-d quit" && ! grep /pipes "$scratch/mps"
}

suites() {
    runs 0 gpu p2p registered few-blocks corners network -- -n 2 -b 1K -e 2K -d bf16 --ordinary &&
        own_mps && has "$out" "# Score" "== network took" &&
        has "$results/few-blocks.log" "NCCL_MAX_CTAS=4 " "with NCCL_MAX_CTAS=8" &&
        has "$results/registered.log" "registered: plain"
}

# score SUITE MODE: as the command worked it out, with the worst point's.
score() {
    perl -MJSON::PP -0777 -ne 'printf "%.2f %.2f", $_->{score}, $_->{worst}{ratio}
        for grep { "$_->{collective} $_->{mode}" eq "all '"$2"'" } @{ decode_json($_)->{scores} }' \
        "$results/$1.json"
}

tables() {
    local mean worst
    read -r mean worst <<<"$(score gpu processes)"
    exits 0 "$bench/tables" "$results" && has "$out" "| Processes | All 4 points | $mean | $worst: " \
        "ranks share a GPU" "## "{p2p,registered,few-blocks,network} "| \`misaligned\` |" \
        "An empty launch and an event"
}

chart() {
    local mean worst
    read -r mean worst <<<"$(score gpu threads)"
    exits 0 "$bench/chart" "$results" --out "$scratch/svg" &&
        python3 -c 'import sys, xml.dom.minidom as m; m.parse(sys.argv[1])' "$scratch/svg" &&
        has "$scratch/svg" ">$mean× Tutti" "the worst is $worst×" "1 x Tutti test GPU" \
            "The ranks share one GPU" "GPU ranks over TCP"
}

failure() {
    FAKE_CUDA_FAIL=cuGraphLaunch runs 1 gpu -- -n 2 -e 1K && own_mps && has "$out" "== gpu failed" &&
        refuses "gpu.json is not of a run that succeeded" "$bench/chart" "$results" \
            --out "$scratch/svg"
}

running_mps() {
    touch "$scratch/pipes/control" && runs 0 gpu -- --threads -n 1 -e 1K && [ ! -s "$scratch/mps" ]
}

check "the suites run, under an MPS daemon of their own" suites
check "the tables have the command's scores" tables
check "the chart has them too, with the hardware and its caveat" chart
check "a suite that fails ends the daemon, and gives no chart" failure
check "a daemon that is running is left alone" running_mps
check "an empty folder" refuses "has nothing of gpu" "$bench/tables" "$scratch/pipes"

done_testing
