"""Tiles a second from camera to committed rows, and memory against the size of the scan.

    python -m benchmarks.scan_speed --real DIR [--tiles 200 2000] [--workers 1]

Real pictures are replayed with no wait for the stage. One detection by 2DMatGMM takes as long as 10.8 JPEG decodes of
the same tiles, which are timed here before and after each scan.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks.detection import PEER_DECODES, decode_ms
from benchmarks.scan_real import replay
from flakescope.app.lab import Lab
from flakescope.app.scan.control import report_of
from flakescope.app.scan.run import begin
from flakescope.core.pictures import pictures_in, read_picture
from flakescope.stream.access import ANY_LOCAL_PORT
from tests.scan.holders import start

COLUMNS = 20


@dataclass
class Measured:
    tiles_per_s: float
    command_s: float
    scanner_ms: float
    worker_ms: float
    scanner_mb: float
    worker_mb: float


def measure(lab: Lab, scan: int, tiles: int) -> Measured:
    """Rates run from the first committed tile to the last. Memory is the peak over the whole command."""
    began = time.perf_counter()
    process = start("scan", "--resume", "--id", scan, "--lab", lab.folder)
    scanner, samples, peaks = psutil.Process(process.pid), [], np.zeros(2)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            groups = [scanner], scanner.children()
            peaks = np.maximum(peaks, [sum(each.memory_info().rss for each in group) for group in groups])
            if 0 < (done := lab.tiles.counts(scan=scan)["done"]) < tiles:
                cpu_s = [sum(sum(each.cpu_times()[:2]) for each in group) for group in groups]
                samples.append((done, time.perf_counter(), *cpu_s))
        time.sleep(0.1)
    command_s, report = time.perf_counter() - began, report_of(lab, scan)
    if report.state != "finished" or report.chips[0].done != tiles:
        raise SystemExit(f"The scan did not commit all its tiles.\n{report.summary()}")
    count, seconds, scanner_s, worker_s = np.subtract(samples[-1], samples[0])
    return Measured(count / seconds, command_s, 1000 * scanner_s / count, 1000 * worker_s / count, *peaks / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--tiles", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    real_set, lines = arguments.real / "aachen-graphene", []
    pictures = list(map(read_picture, pictures_in([real_set / "images"])))
    for rows in (tiles // COLUMNS for tiles in arguments.tiles):
        with tempfile.TemporaryDirectory() as scratch, Lab(scratch, create=True) as lab:
            config = replay(
                lab, real_set, COLUMNS, rows, 0.1, workers={"local": arguments.workers, "listen": ANY_LOCAL_PORT}
            )
            before_ms = decode_ms(pictures)
            got = measure(lab, scan := begin(lab, config), rows * COLUMNS)
            print(report_of(lab, scan).summary())
            peer_s = PEER_DECODES * min(before_ms, decode_ms(pictures)) / 1000
        lines.append(
            f"{rows * COLUMNS} tiles: {got.tiles_per_s:.1f} a second, {got.tiles_per_s * peer_s:.2f}× 2DMatGMM's rate "
            f"({1000 * peer_s:.0f} ms); the whole command, with start-up and pictures, took {got.command_s:.0f} s.\n"
            f"  CPU a tile: scanner {got.scanner_ms:.1f} ms, workers {got.worker_ms:.1f} ms. "
            f"Peak memory: scanner {got.scanner_mb:.0f} MB, workers {got.worker_mb:.0f} MB."
        )
    print("\nTargets: ≥ 1.6× 2DMatGMM's rate; memory flat, and the scanner's under 600 MB.", *lines, sep="\n")


if __name__ == "__main__":
    main()
