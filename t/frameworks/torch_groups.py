# SPDX-License-Identifier: BSD-3-Clause
"""The life of PyTorch's process groups, and their calls in CUDA graphs."""

import threading
import time

import cases
import torch
import torch.distributed as dist
from cases import NEXT, PREVIOUS, RANK, RANKS, expect
from torch_world import DEVICE, blank, data, same, total, world, world_case

SUBGROUPS = ([0, 1], [2, 3], [0, 2], [1, 2, 3], [3])


def check_sum(group=None, ranks=range(RANKS)):
    for count in (1027, 2_000_003):
        tensor = data(RANK, count)
        dist.all_reduce(tensor, group=group)
        same(tensor, total(count, ranks), f"a sum of {count} over ranks {ranks}")


def check_subgroups():
    groups = [dist.new_group(ranks) for ranks in SUBGROUPS]
    for ranks, group in zip(SUBGROUPS, groups):
        if RANK in ranks:
            check_sum(group, ranks)
            dist.destroy_process_group(group)
    check_sum()


@world_case()
def subgroups():
    check_subgroups()


@world_case(eager=True)
def subgroups_by_splitting():
    halves = [[0, 3], [1, 2]]
    group = dist.split_group(split_ranks=halves)
    check_sum(group, halves[RANK in halves[1]])
    check_subgroups()


@world_case(eager=True)
def shrink():
    check_sum()
    torch.cuda.synchronize()
    cases.meet("before-shrinking")
    if RANK != 2:
        check_sum(dist.shrink_group([2]), [0, 1, 3])


@world_case(min_ctas=2, max_ctas=4, cga_cluster_size=2, net_name="Socket")
def configured():
    check_sum()


@world_case(blocking=0)
def nonblocking_lazily():
    check_sum()
    check_subgroups()


@world_case(eager=True, blocking=0)
def nonblocking_eagerly():
    check_subgroups()


@world_case(eager=True)
def registered_pool():
    backend = dist.group.WORLD._get_backend(DEVICE)
    # PyTorch takes memory from ncclMemAlloc only on a GPU that has multicast.
    allocator = backend.mem_allocator if backend.supports_tensor_alloc(DEVICE) else None
    for symmetric in (False, True):
        pool = torch.cuda.MemPool(allocator)
        with torch.cuda.use_mem_pool(pool):
            tensor = torch.empty(4 << 20, device=DEVICE)
        backend.register_mem_pool(pool, symm=symmetric)
        tensor.copy_(data(RANK, len(tensor)))
        dist.all_reduce(tensor)
        same(tensor, total(len(tensor)), f"a sum in a pool, symmetric: {symmetric}")
        backend.deregister_mem_pool(pool)
        del tensor, pool


@world_case(eager=True)
def estimate():
    tensor = data(RANK, 1 << 22)
    with dist._time_estimator(device=DEVICE) as estimator:
        dist.all_reduce(tensor)
    expect(estimator.estimated_time > 0, f"the estimate is {estimator.estimated_time}")
    same(tensor, data(RANK, 1 << 22), "the tensor of a call that was only estimated")
    check_sum()


def graph_step(tensor):
    doubled = 2 * tensor
    dist.all_reduce(doubled)
    whole = blank(RANKS * len(tensor))
    work = dist.all_gather_into_tensor(whole, tensor, async_op=True)
    passed = blank(len(tensor))
    ops = [
        dist.P2POp(dist.isend, tensor, NEXT),
        dist.P2POp(dist.irecv, passed, PREVIOUS),
    ]
    for pending in [work, *dist.batch_isend_irecv(ops)]:
        pending.wait()
    return doubled + 1, whole, passed


@world_case(eager=True)
def graphs():
    for count in (1027, 2_000_003):
        tensor = data(RANK, count)
        graph_step(tensor)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            summed, whole, passed = graph_step(tensor)
        for seed in (10, 20, 30):
            tensor.copy_(data(seed + RANK, count))
            graph.replay()
            check_sum()
            inputs = [data(seed + rank, count) for rank in range(RANKS)]
            same(summed, 2 * sum(inputs) + 1, f"a replayed sum of {count}")
            same(whole, torch.cat(inputs), f"a replayed all-gather of {count}")
            same(passed, inputs[PREVIOUS], f"a replayed message of {count}")


@cases.case
def abort():
    """The last rank never joins a call. Another thread aborts it, and a new group works."""
    with world("aborted", eager=True):
        check_sum()
        if RANK != RANKS - 1:
            work = dist.all_reduce(data(RANK, 1027), async_op=True)
            time.sleep(0.3)
            expect(not work.is_completed(), "a call has finished without the last rank")
        cases.meet("stuck")
        watchdog = threading.Timer(0.2, dist.distributed_c10d._abort_process_group)
        watchdog.start()
        torch.cuda.synchronize()
        watchdog.join()
    with world("after-the-abort", eager=True):
        check_sum()
