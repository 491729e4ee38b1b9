# SPDX-License-Identifier: BSD-3-Clause
# mypy: disable-error-code="import-not-found"
"""One rank of bench/pytorch.

usage: torch_rank.py FOLDER SECONDS [CASE...]
"""

import ctypes
import faulthandler
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch_calls
import torch_models
from torch_timing import World

CASES = {
    "latency": torch_calls.latency,
    "decode": torch_models.decode,
    "ddp": torch_models.ddp,
    "fsdp": torch_models.fsdp,
    "overlap": torch_calls.overlap,
    "late": torch_calls.late,
}


def choose_settings(sharers: int) -> dict[str, str]:
    """Ranks that share a GPU leave half of it to the program. The user's values win."""
    settings = {"NCCL_SOCKET_IFNAME": "lo"}
    if sharers > 1:
        settings["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        settings["NCCL_MAX_CTAS"] = str(64 // sharers)
    return {name: os.environ.setdefault(name, settings[name]) for name in settings}


def identify() -> dict[str, Any]:
    lines = Path("/proc/self/maps").read_text(encoding="utf-8").splitlines()
    files = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    named = Path(os.environ["TUTTI_RUN_LIBRARY"]).resolve()
    mapped = [f for f in files if f == named or f.name.startswith("libnccl.so")]
    if len(mapped) != 1:
        sys.exit(f"there should be one libnccl, but the process has {mapped}")
    library = ctypes.CDLL(str(mapped[0]))
    level = ctypes.c_int()
    library.ncclGetVersion(ctypes.byref(level))
    version = None
    if hasattr(library, "tuttiGetVersion"):
        library.tuttiGetVersion.restype = ctypes.c_char_p
        version = library.tuttiGetVersion().decode()
    return {
        "file": str(mapped[0]),
        "nccl_version": level.value,
        "tutti_version": version,
    }


def main(folder: Path, seconds: int, names: list[str]) -> None:
    for name in set(names) - set(CASES):
        sys.exit(f"{name!r} is none of {', '.join(CASES)}")
    gpus = torch.cuda.device_count()
    if not gpus:
        sys.exit("PyTorch sees no GPU")
    sharers = -(-int(os.environ["WORLD_SIZE"]) // gpus)
    settings = choose_settings(sharers)
    faulthandler.dump_traceback_later(seconds, exit=True)
    world = World(folder / "store")
    gpu = torch.cuda.get_device_name()
    report = {
        "machine": {"gpu": gpu, "gpus": gpus, "torch": torch.__version__},
        "ranks": world.size,
        "ranks_per_gpu": sharers,
        "settings": settings,
        "points": world.points,
    }
    for name in names or CASES:
        faulthandler.dump_traceback_later(seconds, exit=True)
        CASES[name](world)
        report["library"] = identify()
        # After each case, so that a later failure leaves these.
        if world.rank == 0:
            (folder / "results.json").write_text(json.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
