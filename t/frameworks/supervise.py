# SPDX-License-Identifier: BSD-3-Clause
"""Runs a script's cases under `tutti run`, on one host and on two, and prints TAP.

A case passes if it does on every rank. After a hang or a crash, new ranks go on with the rest.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RANKS = 4
RESTARTS = 2
START_SECONDS = 120
DEADLINE = int(os.environ.get("TUTTI_TEST_DEADLINE", "60"))
PATHS = {1: "peer access|host memory", 2: "tcp"}


class Tap:
    def __init__(self):
        self.count = 0
        self.failed = False

    def report(self, title, faults):
        self.count += 1
        self.failed |= bool(faults)
        print(f"{'not ok' if faults else 'ok'} {self.count} - {title}")
        for line in "\n".join(faults[:8]).splitlines():
            print(f"#   {line}")
        sys.stdout.flush()


def launch(script, hosts, orders):
    """Returns the exit status of the ranks."""
    tutti = Path(os.environ["TUTTI_BUILDDIR"], "src/cmd/tutti")
    environment = os.environ | {
        "TUTTI_TEST_ORDERS": json.dumps(orders),
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_SUBSYS": "INIT,COLL",
        "NCCL_SOCKET_IFNAME": "=lo",
        "NCCL_IB_DISABLE": "1",
    }
    if hosts > 1:
        # A rank cannot know that those of the other host share its GPU.
        environment.setdefault("NCCL_MAX_CTAS", "8")
    place = f'NCCL_HOSTID=$((RANK * {hosts} / {RANKS})) NCCL_DEBUG_FILE="$0/log.$RANK" exec "$@"'
    command = ["timeout", str(START_SECONDS + 10 * DEADLINE), tutti, "run"]
    command += ["-n", str(RANKS), "--grace", "2", "--"]
    command += ["sh", "-c", place, orders["folder"], sys.executable, script]
    return subprocess.call(command, env=environment, stdout=sys.stderr)


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def read_journals(folder):
    """Returns the plan, and for each case the entries of the ranks that have finished it."""
    plan, entries = [], {}
    for rank in range(RANKS):
        for entry in map(json.loads, read_lines(folder / f"journal.{rank}")):
            if "plan" in entry:
                plan = entry["plan"]
            else:
                entries.setdefault(entry["case"], {})[rank] = entry
    return plan, entries


def describe(entries):
    return [
        f"rank {rank}: {fault}"
        for rank in range(RANKS)
        for fault in (
            entries[rank]["faults"] if rank in entries else ["did not finish"]
        )
    ]


def check_logs(folder, hosts):
    """Shows the warnings, and returns what is wrong with the path."""
    faults = []
    for rank in range(RANKS):
        lines = read_lines(folder / f"log.{rank}")
        for line in [line for line in lines if " WARN " in line][:6]:
            print(f"# {line}")
        wanted = re.compile(f"nranks {RANKS} .* path ({PATHS[hosts]})")
        if not any(map(wanted.search, lines)):
            faults.append(f"rank {rank} logged no communicator with {wanted.pattern}")
    return faults


def attempt(tap, script, hosts, patterns, done):
    """Adds the cases that it has reported to done. Returns whether any are left."""
    title = "one host" if hosts == 1 else "two hosts"
    with tempfile.TemporaryDirectory() as folder:
        orders = {
            "folder": folder,
            "patterns": patterns,
            "done": done,
            "deadline": DEADLINE,
        }
        status = launch(script, hosts, orders)
        plan, entries = read_journals(Path(folder))
        for name in [name for name in plan if name not in done]:
            finished = entries.get(name, {})
            seconds = max((entry["seconds"] for entry in finished.values()), default=0)
            tap.report(f"{title}: {name} ({seconds:.1f} s)", describe(finished))
            done.append(name)
            if len(finished) < RANKS:
                break
        faults = check_logs(Path(folder), hosts)
    if status or not plan:
        faults.append(f"the exit status is {status}, with {len(plan)} cases planned")
    tap.report(f"{title}: the ranks took the expected path, and exited", faults)
    return len(done) < len(plan)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", help="in this folder")
    parser.add_argument("patterns", nargs="*", help="of the cases to run")
    parser.add_argument("--hosts", type=int, choices=PATHS, help="only so many")
    arguments = parser.parse_intermixed_args()
    script = Path(__file__).with_name(arguments.script)
    tap = Tap()
    for hosts in [arguments.hosts] if arguments.hosts else PATHS:
        done = []
        for _ in range(1 + RESTARTS):
            if not attempt(tap, script, hosts, arguments.patterns or ["*"], done):
                break
    print(f"1..{tap.count}")
    return tap.failed


if __name__ == "__main__":
    sys.exit(main())
