"""Detection speed against a JPEG-decode yardstick, and the generator's rate.

    python -m benchmarks.detection --real DIR [--peer CHECKOUT]

With --peer, a checkout of 2DMatGMM is timed on the same tiles in the same run.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.odd_tiles import empty_tile, specked_tile
from flakescope import Detector
from flakescope.core.pictures import pictures_in, read_picture
from flakescope.training.synth import Generator

PEER_DECODES = 10.8
"""One detection by 2DMatGMM takes about as long as this many decodes of the tile."""
SETS = {"aachen-graphene": ("graphene", 90, "1-10", "Graphene"), "aachen-wse2": ("wse2", 70, "1-3", "WSe2")}


def milliseconds(jobs: Sequence[Callable[[], object]], repeats: int = 7) -> float:
    """The mean over the jobs of each one's median time."""
    times = np.empty((repeats, len(jobs)))
    for repeat, number in np.ndindex(times.shape):
        started = time.perf_counter()
        jobs[number]()
        times[repeat, number] = time.perf_counter() - started
    return 1000 * float(np.median(times, axis=0).mean())


def decode_ms(tiles: Sequence[np.ndarray]) -> float:
    files = [cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, 95])[1] for tile in tiles]
    return milliseconds([partial(cv2.imdecode, file, cv2.IMREAD_COLOR) for file in files])


def peer_ms(checkout: Path, tiles: dict[str, list[np.ndarray]]) -> float:
    sys.path.append(str(checkout))
    from GMMDetector import MaterialDetector

    jobs = []
    for name, (*_, material) in SETS.items():
        classes = json.loads((checkout / "GMMDetector" / "trained_parameters" / f"{material}_GMM.json").read_bytes())
        peer = MaterialDetector(classes, size_threshold=200, standard_deviation_threshold=5, used_channels="BGR")
        jobs += [partial(peer, tile[..., ::-1].copy()) for tile in tiles[name]]
    return milliseconds(jobs)


def real_tiles(tiles: dict[str, list[np.ndarray]], peer: Path | None) -> float:
    """Returns the yardstick."""
    yardstick = PEER_DECODES * decode_ms([tile for group in tiles.values() for tile in group])
    measured = peer and peer_ms(peer, tiles)
    print(f"2DMatGMM: {yardstick:.0f} ms by the yardstick" + (f", {measured:.0f} ms measured" if measured else ""))
    for engine in ("scout", "auto"):
        detectors = {name: Detector(*SETS[name][:2], 0.3844, SETS[name][2], engine=engine) for name in SETS}
        ms = milliseconds([partial(detectors[name], tile) for name in SETS for tile in tiles[name]])
        against_peer = f", {measured / ms:.1f}× the peer" if measured else ""
        print(f"{engine}, real tiles: {ms:.1f} ms, {yardstick / ms:.1f}× the yardstick{against_peer} (target 4×)")
    return yardstick


def other_tiles(real: np.ndarray, yardstick: float) -> None:
    detector = Detector("graphene", 90, 0.3844, "1-10", engine="scout")
    empty, specks = empty_tile(real.shape), specked_tile(real.shape)
    for name, tile in (("empty (target 10×)", empty), ("5,000 specks", specks), ("21 MP", np.tile(real, (3, 3, 1)))):
        ms = milliseconds([partial(detector, tile)])
        print(f"{name}: {ms:.1f} ms, {yardstick * tile.size / real.size / ms:.1f}× the yardstick per pixel")


def generator_rate() -> None:
    cv2.setNumThreads(1)
    generator = Generator()
    for label, seeds in (("while its rigs are drawn", range(2500)), ("after that", range(2500, 3000))):
        started = time.process_time()
        for seed in seeds:
            generator.sample(seed)
        print(f"generator, {label}: {len(seeds) / (time.process_time() - started):.0f} crops/s a core (target 100)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()
    loaded = {name: list(map(read_picture, pictures_in([arguments.real / name / "images"]))) for name in SETS}
    other_tiles(loaded["aachen-graphene"][0], real_tiles(loaded, arguments.peer))
    generator_rate()
