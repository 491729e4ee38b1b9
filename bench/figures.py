# SPDX-License-Identifier: BSD-3-Clause
"""Reads the JSON of the suites, and names what is in it."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)

COLLECTIVES = {
    "all_reduce": "All-reduce",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "broadcast": "Broadcast",
    "alltoall": "All-to-all",
    "sendrecv": "Send and receive",
    "reduce": "Reduce",
    "gather": "Gather",
    "scatter": "Scatter",
}
TYPES = {"bfloat16": "bf16", "float": "fp32", "half": "fp16", "double": "fp64"}


def read(file: Path) -> Json:
    """No figure comes from a run that had a wrong value or ended early."""
    try:
        report: Json = json.loads(file.read_text(encoding="utf-8"))
    except ValueError as error:
        raise ValueError(f"{file} is no JSON: {error}") from None
    if not isinstance(report, dict) or not report.get("ok"):
        raise ValueError(f"{file} is not of a run that succeeded")
    return report


def find(folder: Path, suite: str) -> Json | None:
    file = folder / f"{suite}.json"
    return read(file) if file.exists() else None


def points(report: Json) -> list[Json]:
    """Each with the placement of its run."""
    return [
        point | {name: run[name] for name in ("ranks", "hosts", "mode")}
        for run in report["runs"]
        for point in run["points"]
    ]


def grouped(items: Iterable[Json], key: Callable[[Json], Key]) -> dict[Key, list[Json]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def ratio(point: Json) -> float:
    return float(point["ratio"])


def score(some: list[Json], value: Callable[[Json], float] = ratio) -> float:
    return statistics.geometric_mean(map(value, some))


def size_name(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{size / (1 << shift):.3g} {unit}"
    return f"{size} B"


def peer_name(report: Json) -> str:
    peer = report["runs"][0]["against"] if "runs" in report else report["against"]
    if peer["tutti_version"]:
        return f"Tutti {peer['tutti_version']}"
    level = peer["nccl_version"]
    return f"NCCL {level // 10000}.{level // 100 % 100}.{level % 100}"


def processor(report: Json) -> str:
    name = str(report["machine"]["cpu"])
    return name.replace("(R)", "").replace("(TM)", "").replace(" Processor", "")


def hardware(report: Json) -> str:
    machine = report["machine"]
    cpus = f"{machine['cpus']} x {processor(report)}" if "cpu" in machine else ""
    gpus = f"{machine['gpus']} x {machine['gpu']}" if machine["gpus"] else ""
    return ", ".join(filter(None, (gpus, cpus)))


def shares_gpus(report: Json) -> bool:
    return any(run["ranks_per_gpu"] > 1 for run in report.get("runs", [report]))
