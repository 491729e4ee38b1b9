#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti bench as one rank under a launcher, on one machine.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

export NCCL_SOCKET_IFNAME=lo
small=(-b 512 -e 2K "${quick[@]}")

# tasks STATUSES SETUP ARGUMENT...: three tasks that nothing ends, as under srun. SETUP is shell
# code that exports the variables of task $rank.
tasks() {
    local expected=$1 setup=$2 rank pid pids=() statuses=()
    shift 2
    for rank in 0 1 2; do
        (eval "$setup" && exec timeout 60 "$tutti" bench "$@") >"$out$rank" 2>"$err$rank" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
        statuses+=($?)
    done
    cat "$out"[0-2] | tee "$out" && cat "$err"[0-2] | tee "$err"
    same "${statuses[*]}" "$expected" && [ ! -s "${out}1" ] && [ ! -s "${out}2" ]
}

torchrun() {
    export WORLD_SIZE=3 RANK=$rank LOCAL_RANK=$rank MASTER_ADDR=127.0.0.1 MASTER_PORT=$$
}

slurm() {
    export SLURM_JOB_ID=$$ SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=$rank \
        SLURM_LOCALID=$rank SLURM_STEP_NODELIST='127.0.[0-1].[1,4-7],spare'
}

open_mpi() {
    export OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_LOCAL_SIZE=$1
}

# good LAUNCHER SETUP ARGUMENT...
good() {
    tasks "0 0 0" "${@:2}" "${small[@]}" && one_report 2 3 "$1"
}

tutti_run() {
    cp "$mock" "$scratch/libnccl.so.2" &&
        exits 0 "$tutti" run -n 3 "$tutti" bench all --against "$scratch/libnccl.so.2" \
            --against-env A=1 "${small[@]}" && one_report 18 3 torchrun &&
        has "$out" "# Against: $scratch/libnccl.so.2" "# Score with A=1"
}

mpirun_here() {
    exits 0 "${open_mpirun[@]}" --mca oob_tcp_if_include lo -n 3 "$tutti" bench \
        --against "$mock" "${small[@]}" && one_report 2 3 openmpi && has "$out" "# Score"
}

alone() {
    exits 0 env "$@" -n 2 "${small[@]}" && has "$out" "2 host ranks as processes" &&
        ! grep "from the launcher" "$out"
}

suite() {
    tasks "0 0 0" torchrun broadcast --suite network --device host --library "$mock" -e 1K \
        "${quick[@]}" && one_report 3 3 torchrun && has "$out" "on 3 hosts"
}

json() {
    tasks "0 0 0" torchrun --json - "${small[@]}" && has "$out" '"launcher": "torchrun"' &&
        same "$(grep -c '"ok": true' "$out")" 1
}

wrong() {
    MOCK_FAULT=flip tasks "1 1 1" torchrun --library "$mock" "${small[@]}" &&
        same "$(cells 11)" "0 1"
}

# The other ranks are stuck in the mock, which never notices.
crash() {
    MOCK_FAULT=crash tasks "1 1 1" torchrun --library "$mock" "${small[@]}" &&
        same "$(cells 1)" 512 && has "$out" "the run did not finish" &&
        has "${err}2" "rank 2 was killed" && has "${err}0" "rank 2 failed during all_reduce of 2048"
}

# fails TEXT SETUP ARGUMENT...
fails() {
    tasks "1 1 1" "${@:2}" && has "$err" "$1"
}

rejected() {
    exits 2 env WORLD_SIZE=3 RANK=0 LOCAL_RANK=0 "${@:2}" && has "$err" "$1"
}

# gpus SETUP: as the test driver's ranks.
gpus() {
    LD_LIBRARY_PATH=$TUTTI_BUILDDIR/t/cuda/.libs good torchrun "torchrun; $1" --device gpu --graph
}

own_gpus() {
    FAKE_CUDA_GPUS=3 gpus "$1" && ! grep "share a GPU" "$out"
}

shared_gpu() {
    FAKE_CUDA_GPUS=3 gpus "LOCAL_RANK=\$((rank / 2))" && has "$out" "# 2 ranks share a GPU"
}

check "tutti run, against a library that it would replace" tutti_run
if command -v "${open_mpirun[0]}" >/dev/null; then
    check "Open MPI's mpirun" mpirun_here
else
    skip "Open MPI's mpirun" "not installed"
fi
check "rank 0 is on the first of Slurm's nodes" good slurm slurm
check "torchrun under Slurm" good torchrun "slurm; SLURM_PROCID=0; torchrun"
check "--launcher chooses" good slurm "slurm; torchrun; RANK=0" --launcher slurm
check "Open MPI on one host needs no PMIx" good openmpi "open_mpi 3"
check "on several hosts it does" fails "name its host with --rendezvous" "open_mpi 1"
check "--rendezvous names the host" good openmpi "open_mpi 1" --rendezvous localhost
check "an allocation is no launch" alone SLURM_JOB_ID=1 SLURM_NTASKS=4 SLURM_PROCID=0 "$tutti" bench
check "nor is one task" alone SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 "$tutti" bench
check "--launcher none" alone WORLD_SIZE=3 RANK=0 LOCAL_RANK=0 "$tutti" bench --launcher none
check "a suite takes the launcher's ranks" suite
configured HAVE_JANSSON && check "rank 0 writes the JSON" json

check "a wrong value fails every rank" wrong
check "so does a rank that is killed, and rank 0 reports" crash
MOCK_FAULT=hang check "so does one that hangs" fails "no progress for 1 s" torchrun \
    --library "$mock" -b 4K --timeout 1
check "so does one that gives up early" fails "side channel broke" \
    "torchrun; [ \$rank != 1 ] || set -- --device gpu; export CUDA_VISIBLE_DEVICES="
check "so does one that never comes" fails "did not answer in time" \
    "torchrun; WORLD_SIZE=4" --timeout 1
check "other ranks are refused" rejected "one of 3 processes, which --ranks" "$tutti" bench -n 2
check "threads are refused" rejected "which --threads" "$tutti" bench --threads
check "a bad rank is refused" rejected "RANK takes a whole number from 0 to 2" RANK=3 "$tutti" bench

if configured HAVE_CUDA; then
    check "a rank takes the GPU of its local rank" own_gpus :
    check "or the only one that it sees" own_gpus "export CUDA_VISIBLE_DEVICES=\$rank"
    check "the header says when ranks share one" shared_gpu
fi

done_testing
