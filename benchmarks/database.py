"""The database's targets: first pages and ingest in a large lab, and reserving during a scan.

python -m benchmarks.database [--terraces 1000000] [--postgres]

--postgres uses the server in FLAKESCOPE_TEST_POSTGRES_URL; `source .ci/postgres` starts one.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from sqlalchemy import case, func, literal, select

from flakescope.app.lab import Lab
from flakescope.core.geometry import Affine, polygons_in
from flakescope.core.terrace import Analysis, Terrace
from flakescope.db import schema
from flakescope.db.records import Shot
from tests.db.labs import begin, blob, new_lab, thickness
from tests.db.test_inventory import grab

SMALL_LAB = 10_000
FLAKES_PER_TILE, TERRACES_PER_TILE = 16, 20
TILE_PX, PIXEL_UM = (1920, 1200), 0.3844
QUERIES: list[dict[str, Any]] = [
    {},
    {"material": "graphene", "layers": 1, "min_area_um2": 200},
    {"material": "hbn", "thickness_nm": (15, 35), "min_area_um2": 900},
    {"material": "hbn", "thickness_nm": (15, 35), "min_inscribed_um": 20, "min_cleanliness": 0.9, "state": "available"},
    {"material": "graphene", "layers": 2, "fits_um": (10, 25), "min_clearance_um": 30},
    {"material": "graphene", "layers": 1, "min_aspect": 3, "min_edge_um": 20, "min_score": 0.9},
    {"material": "wse2", "layers": 1, "sort": "score"},
    {"material": "hbn", "sort": "inscribed"},
    {"material": "graphene", "sort": "thickness"},
    {"layers": 3, "sort": "newest"},
    {"sort": "stars"},
    {"unknown_thickness": True},
    {"chip": "chip 2", "layers": 1},
    {"chip": "chip 1", "layers": 1},
    {"owner": "owner 1", "material": "graphene", "since": date.today()},
    {"state": "reserved"},
    {"min_stars": 4, "material": "graphene"},
    {"tag": "gate"},
    {"scan": 1},
    {"material": "graphene", "layers": 29},
    {"material": "graphene", "min_aspect": 50},
]
"""Some match nothing, which is known only when an index has been read to its end."""


def tiles(seed: int, count: int) -> Iterator[tuple[Shot, Analysis]]:
    """Rich tiles, 20 to a row, whose flakes have one or two terraces."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        corner = np.multiply(divmod(number, 20)[::-1], TILE_PX) * PIXEL_UM * 0.9
        found = []
        for cell in range(FLAKES_PER_TILE):
            x, y = 400 + 370 * (cell % 4), 240 + 240 * (cell // 4)
            outline = blob(rng, x, y, min(12 + rng.exponential(18), 115))
            parts = [outline] if cell % 4 else [outline & shapely.box(x, 0, x + side, 1200) for side in (-200, 200)]
            found += [_terrace(rng, polygons_in(part)[0]) for part in parts]
        to_stage = Affine.similarity(PIXEL_UM, shift=tuple(corner))
        shot = Shot(number=number, pixel_to_stage=to_stage, width=TILE_PX[0], height=TILE_PX[1])
        yield shot, Analysis(terraces=found, debris_px=[blob(rng, *rng.uniform(100, 1100, 2), 60)])


def _terrace(rng: np.random.Generator, outline: shapely.Polygon) -> Terrace:
    known = thickness(int(rng.integers(1, 11))) if rng.random() < 0.97 else None
    quality = {"score": rng.uniform(0.3, 1), "cleanliness": rng.uniform(0.6, 1)}
    return Terrace(outline_px=outline, contrast=(-0.1, -0.1, 0), thickness=known, **quality)


def fill(lab: Lab, seen: list[tuple[Shot, Analysis]], copies: int) -> None:
    """One chip by the real path, then varied copies of all its rows by SQL, which takes minutes less."""
    ingest = begin(lab, "chip 0")
    for tile in seen:
        ingest.add(*tile)
    ingest.finish()
    for flake in lab.flakes(sort="score", limit=20):
        lab.inventory.edit(flake.id, stars=flake.id % 6, add_tags=["gate"])
        lab.inventory.reserve([flake.id], "ana")
    tables = [schema.metadata.tables[name] for name in ("chips", "scans", "surveys", "tiles", "detections", "flakes")]
    tables += [schema.terraces, schema.tags]
    with lab.database.write() as connection:
        last = {table.name: connection.scalar(select(func.max(table.c.id))) for table in tables}
        last["cluster"] = connection.scalar(select(func.max(schema.detections.c.cluster)))
        for copy in range(1, copies):
            for table in tables:
                rows = select(*(_varied(column, copy, last) for column in table.c)).where(
                    table.c.id <= last[table.name]
                )
                connection.execute(table.insert().from_select(table.c.keys(), rows))
        for table in () if lab.database.is_sqlite else tables:
            connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id))))
    if not lab.database.is_sqlite:  # What the server's autovacuum would have done by the time that a lab is this large.
        with lab.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(f"VACUUM ANALYZE {', '.join(schema.metadata.tables)}")


def _varied(column: Any, copy: int, last: dict[str, int]) -> Any:
    material, name = ("graphene", "hbn", "graphene", "wse2")[copy % 4], column.name
    counted = column.table.name if name == "id" else name.replace("_id", "s")
    if counted in last:
        return column + copy * last[counted]
    if name in (texts := {"label": f"chip {copy}", "owner": f"owner {copy % 5}", "material": material}):
        return literal(texts[name])
    if material == "hbn" and name in ("layers", "thickness_nm"):
        return column * 15 if name == "thickness_nm" else case((column < 0, column))
    return column * (1 - copy * 0.618 % 1 / 10) if name in ("area_um2", "inscribed_um", "score") else column


def first_pages(lab: Lab) -> None:
    print("First page of 50, median of 5 (target: 50 ms)")
    for filters in QUERIES:
        times = []
        for _ in range(6):
            began = time.perf_counter()
            found = lab.flakes(**filters, limit=50)
            times.append(time.perf_counter() - began)
        print(f"  {np.median(times[1:]) * 1000:6.1f} ms  {len(found):2} rows  {filters}")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "flakescope", "flakes", "--lab", lab.folder], check=True, capture_output=True)
    print(f"`flakescope flakes`: {time.perf_counter() - began:.2f} s (target: 1 s)")


def ingest_times(small: Lab, large: Lab) -> None:
    """The two labs take each tile in turn, so that they share the machine's moods."""
    ingests, times = [begin(lab, "timed") for lab in (small, large)], []
    for tile in tiles(2, 200):
        for ingest in ingests:
            began = time.perf_counter()
            ingest.add(*tile)
            times.append(time.perf_counter() - began)
    in_small, in_large = np.reshape(times, (-1, 2)).T * 1000
    for name, average in (("median", np.median), ("mean", np.mean)):
        figures = f"{average(in_small):.1f} ms in the small lab, {average(in_large):.1f} ms in the large"
        print(
            f"Ingest of a tile with 20 terraces, {name}: {figures}; ratio {average(in_large) / average(in_small):.2f}"
        )
    print("  (target: a ratio of 1)")


def reservations(lab: Lab) -> None:
    ids, ingest = [flake.id for flake in lab.flakes(state="available", limit=200)], begin(lab, "busy")
    with ProcessPoolExecutor(8, multiprocessing.get_context("spawn")) as pool:
        grabs, stored = [pool.submit(grab, lab.folder, f"person {n}", ids) for n in range(8)], 0
        for tile in tiles(3, 100_000):
            stored += ingest.add(*tile)
            if all(one.done() for one in grabs):
                break
    won = [flake for one in grabs for flake in one.result()]  # Any error but "is reserved by" is raised here.
    print(f"8 processes went for {len(ids)} flakes while {stored} tiles were stored: {len(won)} reserved, ", end="")
    print(f"{len(won) - len(set(won))} twice, no error (target: none twice, no error)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terraces", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    kind, seen = "postgres" if options.postgres else "sqlite", list(tiles(1, SMALL_LAB // TERRACES_PER_TILE))
    with (
        tempfile.TemporaryDirectory() as scratch,
        new_lab(Path(scratch, "small"), kind) as small,
        new_lab(Path(scratch, "large"), kind) as large,
    ):
        fill(small, seen, 1)
        fill(large, seen, options.terraces // SMALL_LAB)
        print(f"{kind}, {large.database.rows(select(func.count(schema.terraces.c.id)))[0][0]:,} terraces")
        first_pages(large)
        ingest_times(small, large)
        reservations(small)


if __name__ == "__main__":
    main()
