# SPDX-License-Identifier: BSD-3-Clause
"""An ordinary DDP training, which must reach the weights that one process reaches alone.

Start it with `tutti run -n 4 -- python3 ddp.py`. Rank 0 prints TAP.
"""

import ctypes
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

STEPS = 20
BATCH = 256
TOLERANCE = 2e-5


def make_model(seed, device):
    torch.manual_seed(seed)
    layers = [
        nn.Linear(64, 1024),
        nn.Tanh(),
        nn.Linear(1024, 1021),
        nn.Tanh(),
        nn.Linear(1021, 7),
    ]
    return nn.Sequential(*layers).to(device)


def weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def train(model, device, rank=0, ranks=1):
    """Trains on this rank's share of each batch, and returns the weights."""
    generator = torch.Generator().manual_seed(1)
    truth = torch.randn(64, 7, generator=generator) / 8
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for _ in range(STEPS):
        inputs = torch.randn(BATCH, 64, generator=generator)[rank::ranks]
        targets = torch.sin(inputs @ truth)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs.to(device)), targets.to(device)).backward()
        optimizer.step()
    return weights(model)


def mapped_libraries():
    with open("/proc/self/maps", encoding="utf-8") as maps:
        paths = {line.rstrip("\n").split(maxsplit=5)[-1] for line in maps}
    names = {path: os.path.basename(path) for path in paths}
    return sorted(path for path, name in names.items() if name.startswith("libnccl.so"))


def distance(a, b):
    return (a - b).abs().max().item()


def main():
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device(
        "cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
    )
    torch.cuda.set_device(device)
    torch.backends.cuda.matmul.allow_tf32 = False

    start = weights(make_model(0, device))
    alone = train(make_model(0, device), device)
    unshared = train(make_model(0, device), device, rank, ranks)

    dist.init_process_group("nccl")
    # The ranks start from different weights, so DDP's broadcast has to work as well.
    model = nn.parallel.DistributedDataParallel(
        make_model(rank, device), bucket_cap_mb=1
    )
    together = train(model, device, rank, ranks)
    everyone = [torch.empty_like(together) for _ in range(ranks)]
    dist.all_gather(everyone, together)

    libraries = mapped_libraries()
    error = distance(together, alone)
    moved = distance(together, start)
    apart = distance(unshared, alone)
    checks = {
        f"Tutti is the only libnccl in the process: {libraries}": len(libraries) == 1
        and hasattr(ctypes.CDLL(libraries[0]), "tuttiGetVersion"),
        f"the weights moved, by {moved:.2g}": moved > 100 * TOLERANCE,
        f"a rank that shares nothing ends elsewhere, by {apart:.2g}": apart
        > 100 * TOLERANCE,
        f"DDP reaches the weights of one process, within {error:.2g}": error
        <= TOLERANCE,
        "all ranks have the same bits": all(
            torch.equal(other, together) for other in everyone
        ),
    }
    dist.destroy_process_group()

    for number, (name, passed) in enumerate(checks.items(), 1):
        if rank == 0:
            print(f"{'ok' if passed else 'not ok'} {number} - {name}")
        elif not passed:
            print(f"# rank {rank} failed: {name}", file=sys.stderr)
    if rank == 0:
        print(f"1..{len(checks)}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
