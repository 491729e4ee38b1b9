# SPDX-License-Identifier: BSD-3-Clause
"""CuPy: cupyx.distributed, and the communicators of cupy.cuda.nccl."""

import functools
import os

import cases
import cupy
import numpy as np
from cases import NEXT, PREVIOUS, RANK, RANKS, case, expect
from cupy.cuda import nccl
from cupyx import distributed

COUNTS = (1, 1027, 1_000_003)
FOLDS = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}


@functools.cache
def backend():
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    group = distributed.init_process_group(RANKS, RANK, host=host, port=port)
    # This ends only the store, which would keep rank 0 from exiting.
    group.stop()
    return group


def data(*shape, dtype=np.float32):
    """A row for each rank, of whole numbers whose reductions are exact."""
    return np.random.default_rng(shape).integers(4, size=(RANKS, *shape)).astype(dtype)


def blank(*shape, dtype=np.float32):
    return cupy.asarray(np.full(shape, 99, dtype))


def same(got, wanted, what):
    expect(np.array_equal(got.get(), wanted), f"{what} of {got.shape} {got.dtype}")


@case
def all_reduce():
    for count, dtypes in zip(COUNTS, ("bd", "bBiIlLefdFD", "ef")):
        for dtype in dtypes:
            x = data(count, dtype=dtype)
            for op in ["sum"] if dtype in "FD" else FOLDS:
                output = blank(count, dtype=dtype)
                backend().all_reduce(cupy.asarray(x[RANK]), output, op)
                same(output, FOLDS[op](x, 0), op)


@case
def rooted():
    for root, count in enumerate(COUNTS):
        x = data(count)
        mine, output, whole = cupy.asarray(x[RANK]), blank(count), blank(RANKS, count)
        backend().reduce(mine, output, root)
        backend().broadcast(output, root)
        same(output, x.sum(0), "a reduction and a broadcast")
        backend().gather(mine, whole, root)
        if RANK == root:
            same(whole, x, "a gather")
        backend().scatter(whole, output, root)
        same(output, x[RANK], "a scatter")


@case
def blocks():
    for count in COUNTS:
        x = data(RANKS, count)
        mine, part, whole = cupy.asarray(x[RANK]), blank(count), blank(RANKS, count)
        backend().reduce_scatter(mine, part, count)
        same(part, x.sum(0)[RANK], "a reduce-scatter")
        backend().all_gather(part, whole, count)
        same(whole, x.sum(0), "an all-gather")
        backend().all_to_all(mine, whole)
        same(whole, x[:, RANK], "an all-to-all")


@case
def messages():
    for count in COUNTS:
        x = data(count)
        mine, output = cupy.asarray(x[RANK]), blank(count)
        backend().send_recv(mine, output, RANK ^ 2)
        same(output, x[RANK ^ 2], "an exchange")
        for sends in (RANK % 2 == 0, RANK % 2 == 1):
            if sends:
                backend().send(mine, NEXT)
            else:
                backend().recv(output, PREVIOUS)
        same(output, x[PREVIOUS], "a message")


def join(name):
    return nccl.NcclCommunicator(RANKS, cases.share(name, nccl.get_unique_id()), RANK)


def add_up(comm, array):
    stream = cupy.cuda.get_current_stream().ptr
    pointer = array.data.ptr
    comm.allReduce(
        pointer, pointer, array.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream
    )


@case
def split():
    parent = join("split")
    child = parent.commSplit(RANK % 2, -RANK, nccl.NcclConfig(split_share=1))
    expect((child.size(), child.rank_id()) == (2, 1 - RANK // 2), "the child's place")
    expect(child.device_id() == cupy.cuda.Device().id, "the child's device")
    parent.destroy()
    x = data(100_003)
    array = cupy.asarray(x[RANK])
    add_up(child, array)
    same(array, x[RANK] + x[RANK ^ 2], "a sum in the child")
    child.check_async_error()
    child.destroy()


@case
def graph():
    comm = join("graph")
    array = blank(100_003)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        add_up(comm, array)
        captured = stream.end_capture()
        for factor in (1, 2, 3):
            x = factor * data(array.size)
            array.set(x[RANK])
            captured.launch()
            same(array, x.sum(0), "a replayed sum")
    del captured
    comm.destroy()


@case
def abort():
    comm = join("abort")
    array = blank(1027)
    if RANK != 0:
        add_up(comm, array)
    cases.meet("stuck")
    expect(
        cupy.cuda.get_current_stream().done == (RANK == 0), "the call waits for rank 0"
    )
    cases.meet("seen-stuck")
    comm.abort()
    cupy.cuda.Device().synchronize()
    comm = join("after-the-abort")
    array = blank(1027)
    add_up(comm, array)
    same(array, np.full(1027, 99 * RANKS), "a sum after the abort")
    comm.destroy()


# cupyx.distributed's store is a process, which imports this file again unless it is forked.
if __name__ == "__main__":
    cupy.cuda.Device(RANK % cupy.cuda.runtime.getDeviceCount()).use()
    cases.main()
