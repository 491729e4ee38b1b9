# SPDX-License-Identifier: BSD-3-Clause
"""PyTorch jobs of three ranks in which something goes wrong, watched from outside.

Start it with `tutti run -- python3 faults.py`. It forks the ranks, reads what they write, and
prints TAP. Arguments, such as `killed`, pick some of the checks.
"""

import os
import re
import selectors
import signal
import socket
import sys
import tempfile
import time
import traceback

import torch
import torch.distributed as dist

RANKS = 3
COUNT = 100_000
PATIENCE = int(os.environ.get("TUTTI_TEST_DEADLINE", "60")) + 10


def say(text):
    os.write(1, f"{text}\n".encode())


def summed(count=COUNT):
    tensor = torch.full((count,), dist.get_rank() + 1.0, device="cuda")
    dist.all_reduce(tensor)
    return tensor


def warm_up():
    assert (summed() == 6).all().item()


def mark():
    """Notes when a fault's cause was in place. The ranks share this clock."""
    say(f"MARK {time.monotonic()}")


def killed(rank):
    if rank == 1:
        time.sleep(0.3)
        mark()
        os.kill(os.getpid(), signal.SIGKILL)
    say(f"RESULT {summed().cpu()}")


def mismatched(rank):
    mark()
    say(f"RESULT {summed(COUNT - (rank == 1)).cpu()}")


def early_exit(rank):
    """Rank 1 is done, and leaves without a word while the others finish a checkpoint."""
    tensor = summed()
    if rank == 1:
        torch.cuda.synchronize()
        return
    time.sleep(1)
    if rank == 0:
        time.sleep(0.5)
        dist.send(tensor * 2, 2)
    else:
        dist.recv(tensor, 0)
    assert (tensor == (6 if rank == 0 else 12)).all().item()
    dist.destroy_process_group()


def rank_main(scenario, rank, store):
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl", f"file://{store}", rank=rank, world_size=RANKS, device_id=device
    )
    warm_up()
    scenario(rank)


class Job:
    """The ranks' processes, and each one's lines with the times at which they came."""

    def __init__(self, scenario, hosts, **settings):
        self.folder = tempfile.TemporaryDirectory()
        self.pipes = selectors.DefaultSelector()
        self.lines = [[] for _ in range(RANKS)]
        self.pids = [
            self.start(scenario, rank, {**settings, "NCCL_HOSTID": hosts[rank]})
            for rank in range(RANKS)
        ]

    def start(self, scenario, rank, settings):
        reader, writer = os.pipe()
        pid = os.fork()
        if pid:
            os.close(writer)
            self.pipes.register(reader, selectors.EVENT_READ, [rank, b""])
            return pid
        try:
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            os.environ.update(settings)
            rank_main(scenario, rank, f"{self.folder.name}/store")
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)

    def read(self, key):
        rank, rest = key.data
        data = os.read(key.fd, 65536)
        *whole, key.data[1] = (rest + (data or b"\n")).split(b"\n")
        now = time.monotonic()
        self.lines[rank] += [(now, line.decode(errors="replace")) for line in whole]
        if not data:
            self.pipes.unregister(key.fd)
            os.close(key.fd)

    def watch(self, enough=lambda: False):
        """Reads until all have ended or enough is known. Returns their exit codes."""
        deadline = time.monotonic() + PATIENCE
        while self.pipes.get_map() and not enough() and time.monotonic() < deadline:
            for key, _ in self.pipes.select(1):
                self.read(key)
        for key in self.pipes.get_map().values():
            os.kill(self.pids[key.data[0]], signal.SIGKILL)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in self.pids]
        self.folder.cleanup()
        return codes

    def first(self, rank, pattern):
        times = (when for when, line in self.lines[rank] if re.search(pattern, line))
        return min(times, default=float("inf"))

    def all_say(self, ranks, pattern):
        return all(self.first(rank, pattern) < float("inf") for rank in ranks)

    def any_says(self, pattern):
        return any(self.all_say([rank], pattern) for rank in range(RANKS))

    def delay(self, ranks, pattern):
        """Seconds from the latest mark until the last of the ranks has said it."""
        lines = (line for lines in self.lines for _, line in lines)
        marks = [float(line[5:]) for line in lines if line.startswith("MARK ")]
        return max(self.first(rank, pattern) for rank in ranks) - max(marks, default=0)

    def show(self):
        for rank, lines in enumerate(self.lines):
            for when, line in lines:
                if line.strip() and not line.startswith("frame #"):
                    print(f"# rank {rank} at {when:.2f}: {line[:300]}", file=sys.stderr)

    def name(self, rank):
        return re.escape(
            f"rank {rank} (pid {self.pids[rank]} on {socket.gethostname()})"
        )


def check_report(job, what, ranks, cause):
    ours, theirs = f"NCCL WARN.*{cause}", f"^(?!.*NCCL WARN).*{cause}"
    job.watch(lambda: job.all_say(ranks, theirs))
    delay = job.delay(ranks, ours)
    return {
        f"every rank names {what}, after {delay:.2f} s": delay < 1,
        f"so does PyTorch's error, after {job.delay(ranks, theirs):.2f} s": job.all_say(
            ranks, theirs
        ),
        "no rank gets a result": not job.any_says("^RESULT"),
    }


def check_killed(hosts):
    job = Job(killed, hosts)
    return job, check_report(job, "the killed one", [0, 2], f"{job.name(1)} .*killed")


def check_mismatched(hosts):
    job = Job(mismatched, hosts)
    cause = f"odd one is rank 1: {job.name(1)}.*count {COUNT - 1},.*count {COUNT},"
    return job, check_report(job, "the odd one and both calls", range(RANKS), cause)


def check_early_exit(hosts):
    job = Job(early_exit, hosts)
    codes = job.watch()
    return job, {
        f"a rank that exits early fails nobody: {codes}": codes == [0] * RANKS,
        "and there is no warning": not job.any_says("NCCL WARN"),
    }


def check_unheeded(hosts):
    """PyTorch is told to do nothing about an error, not even to look up stack traces."""
    job = Job(
        killed,
        hosts,
        TORCH_NCCL_ASYNC_ERROR_HANDLING="0",
        TORCH_NCCL_DUMP_ON_TIMEOUT="0",
        TORCH_FR_BUFFER_SIZE="0",
        TUTTI_HOLD_TIMEOUT="1",
    )
    job.watch(lambda: job.all_say([0, 2], "CUDA error: "))
    return job, {
        "a job that heeds no error gets a CUDA error": job.all_say(
            [0, 2], "CUDA error: "
        ),
        "and no result": not job.any_says("^RESULT"),
    }


def main():
    os.environ.update(NCCL_SOCKET_IFNAME="=lo", NCCL_IB_DISABLE="1")
    names = sys.argv[1:] or ["killed", "mismatched", "early_exit", "unheeded"]
    results = []
    for title, hosts in (("one host", "aaa"), ("two hosts", "abb")):
        for check in names:
            job, checks = globals()[f"check_{check}"](hosts)
            for name, passed in checks.items():
                results.append(passed)
                say(f"{'ok' if passed else 'not ok'} {len(results)} - {title}: {name}")
            if not all(checks.values()):
                job.show()
    say(f"1..{len(results)}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
