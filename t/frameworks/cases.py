# SPDX-License-Identifier: BSD-3-Clause
"""A rank's side of supervise.py: runs the cases, and journals how each one went.

Nothing here uses the library under test.
"""

import ctypes
import faulthandler
import fnmatch
import json
import os
import sys
import time
import traceback
from pathlib import Path

RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])
NEXT = (RANK + 1) % RANKS
PREVIOUS = (RANK - 1) % RANKS
ORDERS = json.loads(os.environ["TUTTI_TEST_ORDERS"])
FOLDER = Path(ORDERS["folder"])

_cases = {}
_faults = []


def case(function):
    _cases[function.__name__] = function
    return function


def expect(truth, what):
    """Lets the case go on after a failure, so that the ranks stay in step."""
    if not truth:
        _faults.append(what)


def meet(name):
    """A barrier through files. Each name serves once."""
    (FOLDER / f"{name}.{RANK}").touch()
    while not all((FOLDER / f"{name}.{rank}").exists() for rank in range(RANKS)):
        time.sleep(0.01)


def share(name, data):
    """Gives every rank the bytes of rank 0."""
    if RANK == 0:
        (FOLDER / name).write_bytes(data)
    meet(name)
    return (FOLDER / name).read_bytes()


def _journal(**entry):
    with open(FOLDER / f"journal.{RANK}", "a", encoding="utf-8") as journal:
        print(json.dumps(entry), file=journal)


def _expect_tutti():
    lines = Path("/proc/self/maps").read_text(encoding="utf-8").splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    mapped = [str(path) for path in paths if path.name.startswith("libnccl.so")]
    expect(
        len(mapped) == 1 and hasattr(ctypes.CDLL(mapped[0]), "tuttiGetVersion"),
        f"Tutti should be the only libnccl, but the process has {mapped}",
    )


def _log_size():
    log = FOLDER / f"log.{RANK}"
    return log.stat().st_size if log.exists() else 0


def _run(name):
    _faults.clear()
    logged = _log_size()
    since = time.monotonic()
    faulthandler.dump_traceback_later(ORDERS["deadline"], exit=True)
    try:
        _cases[name]()
    except Exception:  # noqa: BLE001
        # A rank that waits for this one may end the run before the journal is read.
        traceback.print_exc()
        _faults.append(traceback.format_exc(limit=0).strip())
    faulthandler.cancel_dump_traceback_later()
    _expect_tutti()
    expect(_log_size() > logged, "Tutti has logged no call")
    _journal(case=name, faults=_faults, seconds=time.monotonic() - since)


def main():
    faulthandler.enable()
    wanted = [
        name
        for name in _cases
        if any(fnmatch.fnmatch(name, pattern) for pattern in ORDERS["patterns"])
    ]
    _journal(plan=wanted)
    for name in wanted:
        if name not in ORDERS["done"]:
            _run(name)
    sys.stdout.flush()
