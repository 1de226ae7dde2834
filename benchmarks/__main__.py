"""Every feature through the command line, Python and the web, on small and large inputs, as one table.

    python -m benchmarks [--quick] [--real DIR] [--only FEATURE ...]

Without --real, the tiles are synthetic. The other modules here measure single targets in more detail.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import features
from benchmarks.detection import PEER_DECODES, decode_ms
from benchmarks.table import Table

FULL = features.Sizes(files=(10, 100, 1000), tiles=(200, 2000), wafer_mm=100, terraces=(10_000, 100_000, 1_000_000))
QUICK = features.Sizes(files=(10, 100), tiles=(20, 100), wafer_mm=25, terraces=(8000, 80_000))
FEATURES = ("start", "tiles", "files", "scans", "wafers", "labs", "training")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Smaller inputs.")
    parser.add_argument("--real", type=Path)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = features.Bench(Path(scratch), QUICK if options.quick else FULL, options.real)
        table = Table(PEER_DECODES * decode_ms(bench.pictures) / 1000)
        for name in options.only:
            for row in getattr(features, name)(bench):
                table.print(row)


if __name__ == "__main__":
    main()
