# SPDX-License-Identifier: BSD-3-Clause
# mypy: disable-error-code="import-not-found"
"""The ranks of bench/pytorch, and how they time a step."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

BATCHES = 7

Step = Callable[[], object]


class World:
    """Barriers and figures go through Gloo, past the library that is timed."""

    def __init__(self, store: Path) -> None:
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        self.device = torch.device("cuda", self.rank % torch.cuda.device_count())
        self.points: list[dict[str, Any]] = []
        torch.set_num_threads(1)
        torch.cuda.set_device(self.device)
        dist.init_process_group(
            "nccl",
            init_method=store.as_uri(),
            rank=self.rank,
            world_size=self.size,
            device_id=self.device,
        )
        self.side = dist.new_group(backend="gloo")

    def largest(self, value: float) -> float:
        """Also a barrier."""
        shared = torch.tensor([value], dtype=torch.float64)
        dist.all_reduce(shared, dist.ReduceOp.MAX, self.side)
        return float(shared)

    def meet(self) -> None:
        self.largest(0)

    def random(self, seed: int) -> Any:
        return torch.Generator(self.device).manual_seed(seed)

    def median(self, batch: Callable[[], float]) -> float:
        """Over the batches, of the slowest rank's figure. One more warms up."""
        figures = [self.largest(batch()) for _ in range(1 + BATCHES)]
        return statistics.median(figures[1:])

    def time(self, step: Step, steps: int) -> float:
        """Seconds a step, until the GPU is done. An untimed one brings the ranks into step."""

        def batch() -> float:
            step()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(steps):
                step()
            torch.cuda.synchronize()
            return (time.perf_counter() - start) / steps

        return self.median(batch)

    def record(self, name: str, seconds: float, right: bool) -> None:
        wrong = self.largest(not right) > 0
        self.points.append({"name": name, "time_us": seconds * 1e6, "wrong": wrong})
