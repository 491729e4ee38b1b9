#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti bench with GPU ranks, on the test driver.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

configured HAVE_CUDA || skip_all "built without CUDA"
unset TUTTI_DEVICE
export LD_LIBRARY_PATH=$TUTTI_BUILDDIR/t/cuda/.libs FAKE_CUDA_GPUS=3
spoiler=$TUTTI_BUILDDIR/t/cmd/.libs/spoiler.so
small=(-b 1000 -e 1000 "${quick[@]}")

one_rank_a_gpu() {
    all_right 1 "${small[@]}" && ! grep -e "share a GPU" -e Settings "$out" &&
        has "$out" "# GPU: 3 x" "# 3 GPU ranks as processes" "# Library: $library" \
            "through peer access" &&
        awk '/second communicator/ { mib = $(NF - 6) } END { exit !(mib > 0) }' "$out"
}

one_gpu() {
    FAKE_CUDA_GPUS=1 all_right 1 "${small[@]}" &&
        has "$out" "# 2 GPU ranks as threads" "# 2 ranks share a GPU" \
            "# Settings: CUDA_DEVICE_MAX_CONNECTIONS=32"
}

suite() {
    FAKE_CUDA_GPUS=1 all_right 8 all_reduce --suite gpu -n 2,8 -d bf16 -e 1K "${quick[@]}" &&
        same "$(cells 7)" "$(printf 'ordinary graph %.0s' 1 2 3 4 | xargs)" &&
        has "$out" "8 GPU ranks as threads" "8 GPU ranks as processes" NCCL_MAX_CTAS={32,16}
}

network() {
    FAKE_CUDA_GPUS=1 all_right 11 --suite network -n 2 -d bf16 -e 1K "${quick[@]}" &&
        has "$out" "2 GPU ranks as processes on 2 hosts" "through tcp" " graph " " idle "
}

copies() {
    all_right 2 sendrecv --suite p2p -n 2 --threads -d float "${small[@]}" && has "$out" " copy" &&
        same "$(awk '!/^#/ && $12 > 0' "$out" | wc -l)" 2
}

# Only sizes up to 1 MiB have a score, and only those from 16 MiB a share.
p2p_scores() {
    exits 0 "$tutti" bench sendrecv --suite p2p -n 1 --threads --ordinary -d double \
        --sizes 1K,2M,16M --against "$library" "${quick[@]}" &&
        has "$out" "over ours, up to 1 MiB" "# Floors: an empty launch" "from 16 MiB" &&
        same "$(awk '$2 == "all" { print $4, $10 }' "$out" | xargs)" "1 1024 1 16777216"
}

enqueue() {
    all_right 2 -n 2 --enqueue --ordinary --graph "${small[@]}" && has "$out" "slowest enqueue" &&
        awk '/ ordinary / && !/^#/ { good += $12 > 0 && $13 > 0 } / graph / { good += $12 == "-" }
            END { exit good != 2 }' "$out"
}

corners() {
    FAKE_CUDA_GPUS=1 exits 0 "$tutti" bench alltoall,gather --suite corners -n 3 --processes -e 2K \
        "${quick[@]}" && has "$out" NCCL_P2P_DISABLE=1 "through host memory" "ragged alltoall of" &&
        same "$(cells 15 | xargs -n 1 | sort -u | xargs)" \
            "enqueue group host-memory misaligned none odd ragged ranks registered rooted"
}

# The GPU compares later periods of the output with the first. This spoils one of their bytes.
late_wrong_byte() {
    exits 1 "$tutti" bench --library "$spoiler" -n 1 -d int8,half,double \
        --sizes 270000 "${quick[@]}" && same "$(cells 11)" "1 1 1"
}

# The mock prints its environment and fails, since it cannot use GPU memory.
peer_settings() {
    FAKE_CUDA_GPUS=1 NCCL_MAX_CTAS=4 MOCK_FAULT=settings \
        exits 1 "$tutti" bench --against "$mock" "${small[@]}" &&
        has "$err" NCCL_MAX_CTAS=4 NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_SOCKET_IFNAME=lo \
            NCCL_RUNTIME_CONNECT=0 CUDA_DEVICE_MAX_CONNECTIONS=32
}

no_gpu() {
    FAKE_CUDA_GPUS=0 all_right 1 "${small[@]}" && has "$out" "host ranks" &&
        FAKE_CUDA_GPUS=0 refuses "shows no GPU" "$tutti" bench --suite gpu
}

failed_call() {
    FAKE_CUDA_FAIL=cuGraphLaunch:2 exits 1 "$tutti" bench --graph --threads "${small[@]}" &&
        has "$err" "cuGraphLaunch gave CUDA error 999" "during all_reduce of 1000 B"
}

check "one rank a GPU, with the memory of a communicator" one_rank_a_gpu
check "ranks that share a GPU are threads, and the header says so" one_gpu
check "every collective, launch and placement, in both modes" all_right 64 all -r 1 --offset 1 \
    --threads --processes --ordinary --graph --in-place --out-of-place "${small[@]}"
check "adapted iterations, past a period of the data" all_right 2 broadcast -n 2 -d int8 \
    -b 100001 -e 100001 --ordinary --graph --batches 1
check "a narrowed suite" suite
check "the network suite" network
check "the p2p suite times a copy too" copies
check "the p2p suite's score and share of a copy" p2p_scores
check "the host's time for a call, beside that for an empty launch" enqueue
check "the corners" corners
check "a wrong byte after the first period is caught on the GPU" late_wrong_byte
check "the other library gets the settings, and the user's value wins" peer_settings
check "without a GPU the default is the host, but a GPU suite fails" no_gpu
FAKE_CUDA_FAIL=cuInit:0:803 check "a broken driver is an error" refuses "cuInit gave" "$tutti" bench
FAKE_CUDA_MEMORY=64 check "too little GPU memory" refuses "cuMemAlloc gave CUDA error 2" \
    "$tutti" bench -e 1G
check "a CUDA call that fails" failed_call

done_testing
