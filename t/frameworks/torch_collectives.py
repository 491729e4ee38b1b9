# SPDX-License-Identifier: BSD-3-Clause
"""Every collective and message of torch.distributed."""

import time

import cases
import torch
import torch.distributed as dist
from cases import NEXT, PREVIOUS, RANK, RANKS, expect
from torch.distributed import _functional_collectives as functional
from torch_world import DEVICE, blank, data, same, total, world_case

COUNTS = (1, 1027, 3_000_001)
UNEVEN = [5 + 70_001 * rank for rank in range(RANKS)]
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.int8, torch.uint8, torch.int32, torch.int64)
FOLDS = (
    (dist.ReduceOp.SUM, torch.sum),
    (dist.ReduceOp.PRODUCT, torch.prod),
    (dist.ReduceOp.MIN, torch.amin),
    (dist.ReduceOp.MAX, torch.amax),
)


def everyone(count):
    return torch.stack([data(rank, count) for rank in range(RANKS)])


def message(sender, receiver, count):
    return data(100 * sender + receiver, count)


@world_case()
def all_reduce():
    for count in COUNTS:
        inputs = everyone(count)
        for op, fold in FOLDS:
            for dtype in FLOATS + INTEGERS:
                tensor = data(RANK, count, dtype)
                dist.all_reduce(tensor, op)
                same(tensor, fold(inputs, 0), f"{op} of {count} {dtype}")


@world_case()
def all_reduce_odd_types():
    flags = data(RANK, 1027) == 0
    dist.all_reduce(flags)
    same(flags, (everyone(1027) == 0).any(0), "bool")
    pairs = torch.view_as_complex(data(RANK, 2054).view(-1, 2))
    dist.all_reduce(pairs)
    same(torch.view_as_real(pairs).flatten(), total(2054), "complex")
    if torch.cuda.get_device_capability() >= (9, 0):
        tiny = data(RANK, 1027, torch.float8_e4m3fn)
        dist.all_reduce(tiny)
        same(tiny.float(), total(1027), "float8")


@world_case()
def all_reduce_scaled():
    for dtype in FLOATS:
        tensor = data(RANK, 100_003, dtype)
        dist.all_reduce(tensor, dist.ReduceOp.AVG)
        same(tensor, total(100_003) / RANKS, f"the average of {dtype}")
    wanted = sum((rank + 0.5) * data(rank, 1027) for rank in range(RANKS))
    for factor in (RANK + 0.5, torch.tensor([RANK + 0.5], device=DEVICE)):
        tensor = data(RANK, 1027)
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        same(tensor, wanted, f"a sum scaled by a {type(factor).__name__}")


@world_case()
def broadcast_and_reduce():
    for root, count in enumerate(COUNTS):
        tensor = data(RANK, count)
        dist.broadcast(tensor, root)
        same(tensor, data(root, count), f"a broadcast of {count}")
        tensor = data(RANK, count)
        dist.reduce(tensor, root)
        if RANK == root:
            same(tensor, total(count), f"a reduction of {count}")


@world_case()
def all_gather():
    for count in COUNTS:
        whole = blank(RANKS * count)
        dist.all_gather_into_tensor(whole, data(RANK, count))
        same(whole, everyone(count).flatten(), f"{count} into a tensor")
    for counts in ([1027] * RANKS, UNEVEN):
        parts = [blank(count) for count in counts]
        dist.all_gather(parts, data(RANK, counts[RANK]))
        for rank, part in enumerate(parts):
            same(part, data(rank, counts[rank]), f"part {rank} of {counts}")


@world_case()
def reduce_scatter():
    for count in COUNTS:
        part = blank(count)
        dist.reduce_scatter_tensor(part, data(RANK, RANKS * count))
        same(part, total(RANKS * count).chunk(RANKS)[RANK], f"{count} of a tensor")
    for counts in ([1027] * RANKS, UNEVEN):
        part = blank(counts[RANK])
        dist.reduce_scatter(part, list(data(RANK, sum(counts)).split(counts)))
        same(part, total(sum(counts)).split(counts)[RANK], f"a part of {counts}")


@world_case()
def all_to_all():
    for count in COUNTS:
        output = blank(RANKS * count)
        dist.all_to_all_single(output, data(RANK, RANKS * count))
        wanted = everyone(RANKS * count).view(RANKS, RANKS, count)[:, RANK]
        same(output, wanted.flatten(), f"blocks of {count}")
    sizes = [[(s + 2 * r) % 3 * 50_021 for r in range(RANKS)] for s in range(RANKS)]
    sent = [message(RANK, peer, sizes[RANK][peer]) for peer in range(RANKS)]
    wanted = [message(peer, RANK, sizes[peer][RANK]) for peer in range(RANKS)]
    counts = [len(part) for part in wanted]
    output = blank(sum(counts))
    dist.all_to_all_single(output, torch.cat(sent), counts, sizes[RANK])
    same(output, torch.cat(wanted), "uneven blocks of a tensor")
    parts = [blank(count) for count in counts]
    dist.all_to_all(parts, sent)
    same(torch.cat(parts), torch.cat(wanted), "uneven lists")


@world_case()
def gather_and_scatter():
    for root, count in enumerate(COUNTS):
        parts = [blank(count) for _ in range(RANKS)] if RANK == root else None
        dist.gather(data(RANK, count), parts, root)
        if RANK == root:
            same(torch.stack(parts), everyone(count), f"a gather of {count}")
        part = blank(count)
        dist.scatter(part, parts, root)
        same(part, data(RANK, count), f"a scatter of {count}")


@world_case(eager=True)
def barrier():
    mark = cases.FOLDER / "late"
    if RANK == 1:
        time.sleep(0.3)
        mark.touch()
    dist.barrier()
    expect(mark.exists(), "the barrier did not wait for the late rank")


@world_case()
def objects():
    things = [{"rank": rank, "text": "x" * 1000 * rank} for rank in range(RANKS)]
    gathered = [None] * RANKS
    dist.all_gather_object(gathered, things[RANK])
    expect(gathered == things, "all_gather_object")
    gathered = [None] * RANKS
    dist.gather_object(things[RANK], gathered if RANK == 2 else None, 2)
    expect(RANK != 2 or gathered == things, "gather_object")
    box = [things[RANK]]
    dist.broadcast_object_list(box, 3)
    expect(box == [things[3]], "broadcast_object_list")
    dist.scatter_object_list(box, things if RANK == 1 else None, 1)
    expect(box == [things[RANK]], "scatter_object_list")
    if RANK % 2:
        dist.send_object_list(box, PREVIOUS)
    else:
        dist.recv_object_list(box, NEXT)
        expect(box == [things[NEXT]], "recv_object_list")


@world_case()
def coalesced():
    counts = [1 + 997 * i for i in range(80)]
    tensors = [data(RANK, count) for count in counts]
    with dist._coalescing_manager():
        for tensor in tensors:
            dist.all_reduce(tensor)
    same(torch.cat(tensors), torch.cat([total(n) for n in counts]), "all-reduces")
    wholes = [blank(RANKS * count) for count in COUNTS]
    with dist._coalescing_manager():
        for whole, count in zip(wholes, COUNTS):
            dist.all_gather_into_tensor(whole, data(RANK, count))
    parts = [blank(count) for count in COUNTS]
    with dist._coalescing_manager():
        for part, whole in zip(parts, wholes):
            dist.reduce_scatter_tensor(part, whole)
    for part, count in zip(parts, COUNTS):
        same(part, RANKS * data(RANK, count), f"{count} gathered and scattered")


@world_case()
def asynchronous():
    tensors = [data(RANK + i, COUNTS[i % 3]) for i in range(24)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    for i, work in reversed(list(enumerate(works))):
        work.wait()
        same(tensors[i], total(COUNTS[i % 3], seed=i), f"call {i}")
    summed = functional.all_reduce(data(RANK, 1027), "sum", dist.group.WORLD)
    same(summed.wait(), total(1027), "a functional all-reduce")


@world_case()
def send_and_receive():
    for count in COUNTS:
        received = blank(count)
        for sends in (RANK % 2 == 0, RANK % 2 == 1):
            if sends:
                dist.send(message(RANK, NEXT, count), NEXT)
            else:
                dist.irecv(received, PREVIOUS).wait()
        same(received, message(PREVIOUS, RANK, count), f"{count} round the ring")


@world_case()
def batched_send_and_receive():
    peers = [peer for peer in range(RANKS) if peer != RANK]
    received = {(peer, count): blank(count) for peer in peers for count in COUNTS}
    ops = []
    for (peer, count), tensor in received.items():
        ops.append(dist.P2POp(dist.isend, message(RANK, peer, count), peer))
        ops.append(dist.P2POp(dist.irecv, tensor, peer))
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    for (peer, count), tensor in received.items():
        same(tensor, message(peer, RANK, count), f"{count} from rank {peer}")
