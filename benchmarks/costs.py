"""How every benchmark measures and prints time and peak memory. Linux only."""

import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from landaudit.warehouse.memory import release_memory

LANDAUDIT = Path(sys.executable).with_name("landaudit")
_VERDICT_EXITS = (3, 4)


@dataclass
class Cost:
    seconds: float = 0
    peak: float = 0
    """Bytes: of other processes, all that they held; of a call in this one, what it added."""
    is_added: bool = False
    samples: dict[float, int] = field(default_factory=dict)
    """Other processes' memory, by the time of day."""

    def __str__(self):
        memory = f"{'+' * self.is_added}{self.peak / 1e6:,.0f} MB"
        return f"{self.seconds:9.3f} s {memory:>10}"


def show(interface, work, cost, peer=None, its_cost=None, note=""):
    beside = f" | {peer:<14}{its_cost} {its_cost.seconds / cost.seconds:7.1f}×" if peer else ""
    print(f"  {interface:<10}{work:<52}{cost}{beside}{' ' * bool(note)}{note}", flush=True)


def _own_memory(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Meter:
    """Sums the cost of the work that this process does in each `with` block."""

    def __init__(self):
        release_memory()
        self.cost, self._held = Cost(is_added=True), _own_memory("VmRSS")

    def __enter__(self):
        Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's record of the peak
        self._began = time.perf_counter()

    def __exit__(self, *_):
        self.cost.seconds += time.perf_counter() - self._began
        self.cost.peak = max(self.cost.peak, _own_memory("VmHWM") - self._held)


def measure(work, *arguments, repeats=1, before=lambda: None):
    """The least time and the most memory of `repeats` calls, and the last one's result."""
    meter, times = Meter(), []
    for _ in range(repeats):
        before()
        meter.cost.seconds = 0
        with meter:
            result = work(*arguments)
        times.append(meter.cost.seconds)
    meter.cost.seconds = min(times)
    return meter.cost, result


@contextmanager
def watching(process):
    """The cost of a block, with the memory of `process` and its children, sampled ten times a second."""
    cost, done = Cost(), threading.Event()

    def sample():
        while not done.is_set():
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                cost.samples[time.time()] = sum(member.memory_info().rss for member in family)
            done.wait(0.1)

    sampler, began = threading.Thread(target=sample), time.perf_counter()
    sampler.start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - began
        done.set()
        sampler.join()
        cost.peak = max(cost.samples.values(), default=0)


def run_program(folder, *command):
    """The cost of a program, which must succeed."""
    with tempfile.TemporaryFile("w+") as log:
        program = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        with watching(psutil.Process(program.pid)) as cost:
            program.wait()
        if program.returncode not in (0, *_VERDICT_EXITS):
            log.seek(0)
            sys.exit(log.read())
    return cost


def dashboard_server():
    """The one that this process has started."""
    return next(child for child in psutil.Process().children() if "dashboard" in child.cmdline())
