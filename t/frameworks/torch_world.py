# SPDX-License-Identifier: BSD-3-Clause
"""A process group for each PyTorch case, and data whose reductions are exact."""

import contextlib
import functools
import os

import cases
import torch
import torch.distributed as dist
from cases import RANK, RANKS

# Without a GPU the cases run on Gloo, which shows a mistake in a case itself.
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device(f"cuda:{RANK % torch.cuda.device_count()}" if ON_GPU else "cpu")
if ON_GPU:
    torch.cuda.set_device(DEVICE)
torch.set_num_threads(1)

# A program that aborts its own groups must keep the watchdog from ending the process.
os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"
os.environ["TORCH_NCCL_DUMP_ON_TIMEOUT"] = "0"
os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "100"


@contextlib.contextmanager
def world(name, eager=False, **config):
    """An eager group has its communicator at once, and makes subgroups by splitting."""
    options = dist.ProcessGroupNCCL.Options() if config else None
    for field, value in config.items():
        setattr(options.config, field, value)
    dist.init_process_group(
        "nccl" if ON_GPU else "gloo",
        init_method=(cases.FOLDER / f"store-{name}").as_uri(),
        rank=RANK,
        world_size=RANKS,
        pg_options=options,
        device_id=DEVICE if eager and ON_GPU else None,
    )
    if eager and ON_GPU:
        # PyTorch 2.11 knows these only for a process's first world, and split_group crashes without.
        backend = dist.group.WORLD._get_backend(DEVICE)
        backend.options.global_ranks_in_group = list(range(RANKS))
    try:
        yield
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


def world_case(**options):
    def register(function):
        @functools.wraps(function)
        def run():
            with world(function.__name__, **options):
                function()

        return cases.case(run)

    return register


def data(seed, count, dtype=torch.float32):
    """Whole numbers from 0 to 3, the same on any rank."""
    generator = torch.Generator(DEVICE).manual_seed(seed)
    return torch.randint(4, (count,), generator=generator, device=DEVICE).to(dtype)


def blank(count, dtype=torch.float32):
    return torch.full((count,), 99, device=DEVICE).to(dtype)


def total(count, ranks=range(RANKS), seed=0):
    return sum(data(seed + rank, count) for rank in ranks)


def same(got, wanted, what):
    cases.expect(
        got.shape == wanted.shape and torch.equal(got.double(), wanted.double()),
        f"{what}: got {got.flatten()[:4].tolist()}, wanted {wanted.flatten()[:4].tolist()}",
    )
