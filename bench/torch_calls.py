# SPDX-License-Identifier: BSD-3-Clause
# mypy: disable-error-code="import-not-found"
"""Single calls of torch.distributed, alone and beside matrix products."""

import time
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch_timing import Step, World

KIB = 1 << 10
MIB = 1 << 20
CALLS = 400  # in a batch
MATRIX = 4096
PRODUCTS = 2  # beside an all-gather, on each rank
LATE_PRODUCTS = 20
GATHERED = 64 * MIB
RECEIVED = 16 * MIB
LATENESS = 0.002  # seconds for a receive to start waiting


@dataclass
class Call:
    step: Step
    output: torch.Tensor
    fresh: torch.Tensor  # what the output holds before a check
    expected: torch.Tensor

    def reset(self) -> None:
        self.output.copy_(self.fresh)

    def holds(self) -> bool:
        return bool(torch.equal(self.output, self.expected))

    def check(self) -> bool:
        self.reset()
        self.step()
        return self.holds()


def inputs(world: World, size: int) -> torch.Tensor:
    """A row of that many bytes for each rank: whole numbers, whose sums bf16 holds exactly."""
    shape = (world.size, size // 2)
    whole = torch.randint(16, shape, generator=world.random(size), device=world.device)
    return whole.bfloat16()


def out_of_place(expected: torch.Tensor) -> Call:
    blank = torch.full_like(expected.flatten(), -1)
    return Call(lambda: None, blank.clone(), blank, expected.flatten())


def all_reduce(world: World, size: int) -> Call:
    rows = inputs(world, size)
    buffer = rows[world.rank].clone()
    return Call(lambda: dist.all_reduce(buffer), buffer, rows[world.rank], rows.sum(0))


def broadcast(world: World, size: int) -> Call:
    rows = inputs(world, size)
    buffer = rows[world.rank].clone()
    return Call(lambda: dist.broadcast(buffer, 0), buffer, rows[world.rank], rows[0])


def all_gather(world: World, size: int, async_op: bool = False) -> Call:
    rows = inputs(world, size // world.size)
    call, own = out_of_place(rows), rows[world.rank]
    call.step = lambda: dist.all_gather_into_tensor(call.output, own, async_op=async_op)
    return call


def reduce_scatter(world: World, size: int) -> Call:
    rows = inputs(world, size)
    call = out_of_place(rows.sum(0).chunk(world.size)[world.rank])
    own = rows[world.rank]
    call.step = lambda: dist.reduce_scatter_tensor(call.output, own)
    return call


def all_to_all(world: World, size: int) -> Call:
    rows = inputs(world, size)
    call = out_of_place(rows.view(world.size, world.size, -1)[:, world.rank])
    own = rows[world.rank]
    call.step = lambda: dist.all_to_all_single(call.output, own)
    return call


def send_and_receive(world: World, size: int) -> Call:
    rows = inputs(world, size)
    previous = (world.rank - 1) % world.size
    call = out_of_place(rows[previous])
    ring = [
        dist.P2POp(dist.isend, rows[world.rank], (world.rank + 1) % world.size),
        dist.P2POp(dist.irecv, call.output, previous),
    ]
    call.step = lambda: [work.wait() for work in dist.batch_isend_irecv(ring)]
    return call


def awaited(step: Step) -> Step:
    stream = torch.cuda.current_stream()
    return lambda: (step(), stream.synchronize())


def latency(world: World) -> None:
    small = (all_gather, reduce_scatter, broadcast, all_to_all, send_and_receive)
    points = [(all_reduce, size) for size in (KIB, 64 * KIB, MIB)]
    for make, size in [*points, *((make, KIB) for make in small)]:
        call = make(world, size)
        name = f"{make.__name__} of {size // KIB} KiB"
        right = call.check()
        seconds = world.time(awaited(call.step), CALLS)
        world.record(f"{name}, awaited", seconds, call.check() and right)
        if make is all_reduce:
            seconds = world.time(call.step, CALLS)
            world.record(f"{name}, back to back", seconds, call.check())


def products(world: World, count: int) -> Step:
    shape = (3, MATRIX, MATRIX)
    left, right, result = torch.randn(shape, device=world.device).bfloat16()
    return lambda: [torch.mm(left, right, out=result) for _ in range(count)]


def overlap(world: World) -> None:
    multiply = products(world, PRODUCTS)
    call = all_gather(world, GATHERED, async_op=True)

    def gather_beside(work: Step) -> None:
        gathering = call.step()
        work()
        assert isinstance(gathering, dist.Work)
        gathering.wait()

    name = f"all_gather of {GATHERED // MIB} MiB"
    world.record(f"{PRODUCTS} matrix products, alone", world.time(multiply, 5), True)
    call.reset()
    seconds = world.time(lambda: gather_beside(lambda: None), 5)
    world.record(f"{name}, alone", seconds, call.holds())
    call.reset()
    seconds = world.time(lambda: gather_beside(multiply), 5)
    world.record(f"{PRODUCTS} matrix products beside {name}", seconds, call.holds())


def late(world: World) -> None:
    """Only rank 0 multiplies, and rank 1 sends to it when it has finished."""
    multiply = products(world, LATE_PRODUCTS if world.rank == 0 else 0)
    message = inputs(world, RECEIVED)[1]
    call = out_of_place(message)

    def post(rank: int) -> list[dist.Work]:
        if world.rank != rank:
            return []
        half = (dist.isend, message, 0) if rank else (dist.irecv, call.output, 1)
        return list(dist.batch_isend_irecv([dist.P2POp(*half)]))

    def time_products() -> float:
        time.sleep(LATENESS)
        start = time.perf_counter()
        awaited(multiply)()
        return (time.perf_counter() - start) / LATE_PRODUCTS

    def exchange(meanwhile: bool) -> float:
        call.reset()
        works = post(0)
        seconds = time_products() if meanwhile else 0
        if meanwhile:
            world.meet()
        for work in works + post(1):
            work.wait()
        torch.cuda.synchronize()
        return seconds

    # The first message may need both ends to connect, and the first product loads its kernel.
    exchange(meanwhile=False)
    world.record("1 matrix product, alone", world.median(time_products), True)
    seconds = world.median(lambda: exchange(meanwhile=True))
    right = world.rank != 0 or call.holds()
    world.record("1 matrix product beside a late sender's receive", seconds, right)
