"""What a job costs through each interface, and the table that compares such costs."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

import httpx
import psutil

from flakescope import Lab
from tests.scan.holders import start
from tests.web.serving import served

REPEAT_S, MOST_REPEATS = 1, 7
SAMPLE_S = 0.005
LEGEND = """\
time    The median of as many runs as fit in a second, at most 7.
peer    That time over one detection by 2DMatGMM, which by the JPEG yardstick takes {:.0f} ms here.
MB      CLI: the process's peak. Python: the peak of what a repeated call allocates. Web: the server's size afterwards.
×       Over the row above. Time and MB should grow no faster than the job.
"""
LINE = "{:18}{:8}{:22}{:>10}{:>9}{:>7}{:>8}{:>8}{:>8}  {}".format


class Cost(NamedTuple):
    through: str
    seconds: float
    mb: float | None = None


class Row(NamedTuple):
    feature: str
    given: str
    size: float | None
    """Of the job, in any unit that the feature's rows share."""
    cost: Cost
    aim: str = ""


def seconds_of(job: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < REPEAT_S and len(times) < MOST_REPEATS:
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return median(times)


def python(job: Callable[[], object]) -> Cost:
    if (seconds := seconds_of(job)) > REPEAT_S:
        return Cost("Python", seconds)
    tracemalloc.start()  # It slows the job, so it gets a run of its own.
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost("Python", seconds, peak / 1e6)


def command(*arguments: object, tidy: Callable[[], object] = lambda: None) -> Cost:
    """`tidy` removes what would stop the command from running again."""
    sizes = [0]

    def run() -> None:
        with TemporaryFile() as remarks, start(*arguments, stderr=remarks) as process:
            with suppress(psutil.NoSuchProcess):
                watched = psutil.Process(process.pid)
                while process.poll() is None:
                    time.sleep(SAMPLE_S)
                    sizes.append(watched.memory_info().rss)
            if process.wait():
                remarks.seek(0)
                raise SystemExit(f"{arguments} failed:\n{remarks.read().decode()}")
        tidy()

    return Cost("CLI", seconds_of(run), max(sizes) / 1e6)


class Server(NamedTuple):
    address: str
    api: httpx.Client
    process: psutil.Process

    def cost(self, job: Callable[[], object]) -> Cost:
        return Cost("web", seconds_of(job), self.process.memory_info().rss / 1e6)

    def get(self, path: str, **query: object) -> Cost:
        return self.cost(lambda: self.api.get(path, params=query))


@contextmanager
def server_of(lab: Lab) -> Iterator[Server]:
    with served(lab) as (api, process):
        api.event_hooks = {"response": [httpx.Response.raise_for_status]}
        api.get("lab")
        yield Server(str(api.base_url).removesuffix("/api/"), api, psutil.Process(process.pid))


class Table:
    def __init__(self, peer_s: float) -> None:
        self._peer_s = peer_s
        self._above: Row | None = None
        print(LEGEND.format(1000 * peer_s))
        print(LINE("feature", "through", "input", "time, ms", "peer", "MB", "job ×", "time ×", "MB ×", "aim"))

    def print(self, row: Row) -> None:
        above, self._above, (through, seconds, mb) = self._above, row, row.cost
        names, ratios = (row.feature, through), ("", "", "")
        if above and names == (above.feature, above.cost.through):
            pairs = (row.size, above.size), (seconds, above.cost.seconds), (mb, above.cost.mb)
            names, ratios = ("", ""), tuple(f"{new / old:.1f}" if new and old else "" for new, old in pairs)
        costs = f"{1000 * seconds:,.1f}", f"{seconds / self._peer_s:.2f}", f"{mb:.1f}" if mb else ""
        print(LINE(*names, row.given, *costs, *ratios, row.aim).rstrip(), flush=True)
