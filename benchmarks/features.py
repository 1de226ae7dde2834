"""The jobs of `python -m benchmarks`. Each gives its rows for one interface at a time, from small to large."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from playwright.sync_api import sync_playwright

from benchmarks import database, scan_speed, web
from benchmarks.odd_tiles import empty_tile, specked_tile
from benchmarks.scan_real import replay
from benchmarks.table import Cost, Row, Server, command, python, server_of
from flakescope import Detector, Lab
from flakescope.app.detect import detect_files
from flakescope.app.exports import export
from flakescope.app.locate.landmarks import landmarks_for
from flakescope.app.nightly.queue import label_queue
from flakescope.app.recipes import load_recipe
from flakescope.app.scan import control
from flakescope.app.scan.run import begin, run
from flakescope.app.stacks.planning import plan_stacks
from flakescope.app.synth import write_data_set
from flakescope.core.geometry import Affine
from flakescope.core.pictures import pictures_in, read_picture, write_picture
from flakescope.core.terrace import Analysis
from flakescope.db.records import Shot
from flakescope.scanner.plan import serpentine
from flakescope.scanner.sim.settings import INSTANT, SimChip, Simulation
from flakescope.training.synth import Generator
from tests.db.labs import scan
from tests.scanner.rigs import simulated

SEARCH = {"material": "graphene", "oxide_nm": 90, "pixel_um": database.PIXEL_UM, "layers": "1-10"}
FILTER = {"material": "hbn", "thickness_nm": "15-35", "min_area_um2": 100, "limit": 50}
RECIPE = "encapsulated-graphene"
RICH_TILE_EVERY = 50


class Sizes(NamedTuple):
    files: tuple[int, ...]
    tiles: tuple[int, ...]
    wafer_mm: float
    terraces: tuple[int, ...]


class Bench:
    def __init__(self, scratch: Path, sizes: Sizes, real: Path | None) -> None:
        self.scratch, self.sizes, self.real = scratch, sizes, real
        self.data_set = real / "aachen-graphene" if real else _simulated_set(scratch / "set")
        self.files = pictures_in([self.data_set / "images"])
        self.pictures = list(map(read_picture, self.files))

    def lab(self, name: str) -> Lab:
        return Lab(self.scratch / name, create=True)


def _simulated_set(folder: Path) -> Path:
    with simulated(folder, Simulation(chips=[SimChip(size_um=(5000, 1000))], mechanics=INSTANT)) as rig:
        rig.select("20x")
        for x_um in range(-1750, 2000, 700):
            write_picture(folder / "images" / f"{x_um}.jpg", rig.picture_at((x_um, 0))[0])
    (folder / "labels.json").write_text(json.dumps({"info": SEARCH}), "utf-8")
    return folder


def _options(values: dict[str, object]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def start(bench: Bench) -> Iterator[Row]:
    yield Row("start-up", "--help", None, command("--help"), "300 ms")
    for name in ("Lab", "Detector"):
        load = partial(subprocess.run, [sys.executable, "-c", f"from flakescope import {name}"], check=True)
        yield Row(f"import {name}", "a new process", None, python(load)._replace(mb=None))
    with bench.lab("start") as lab:
        began = time.perf_counter()
        with server_of(lab) as server:
            cost = Cost("web", time.perf_counter() - began, server.process.memory_info().rss / 1e6)
    yield Row("start-up", "to the first answer", None, cost)


def tiles(bench: Bench) -> Iterator[Row]:
    usual = bench.pictures[0]
    inputs = {"empty": empty_tile(usual.shape), "5,000 specks": specked_tile(usual.shape)}
    inputs |= {"usual": usual, "21 MP": cv2.resize(usual, None, fx=3, fy=3)}
    file_of = {name: bench.scratch / "tiles" / f"{name}.jpg" for name in inputs}
    for name, rgb in inputs.items():
        write_picture(file_of[name], rgb)
    detector = Detector(**SEARCH)
    with bench.lab("uploads") as lab, server_of(lab) as server:

        def upload(name: str) -> None:
            query = {key: value for key, value in SEARCH.items() if key != "layers"}
            tile = server.api.post("uploads", params=query, content=file_of[name].read_bytes()).json()
            server.api.get(f"tiles/{tile['id']}/guess")

        upload("usual")
        for cost_of in (
            lambda name: python(partial(detector, inputs[name])),
            lambda name: command("detect", file_of[name], *_options(SEARCH)),
            lambda name: server.cost(partial(upload, name)),
        ):
            for name, rgb in inputs.items():
                yield Row("detect a tile", name, rgb.size if name in ("usual", "21 MP") else None, cost_of(name))


def files(bench: Bench) -> Iterator[Row]:
    folders = {count: bench.scratch / f"{count} files" for count in bench.sizes.files}
    for count, folder in folders.items():
        folder.mkdir()
        for number, file in zip(range(count), cycle(bench.files)):
            shutil.copy(file, folder / f"{number}{file.suffix}")
    for count, folder in folders.items():
        yield Row("detect a folder", f"{count:,} files", count, command("detect", folder, *_options(SEARCH)))
    detector = Detector(**SEARCH)
    for count, folder in list(folders.items())[:2]:  # The command runs this very function.
        yield Row("detect a folder", f"{count:,} files", count, python(partial(detect_files, detector, [folder], str)))


def scans(bench: Bench) -> Iterator[Row]:
    """From a stage that takes no time to the finished report. MB is the scanning process's, without its worker's."""

    def as_command(lab: Lab, scan_id: int, count: int) -> Cost:
        measured = scan_speed.measure(lab, scan_id, count)
        return Cost("CLI", measured.command_s, measured.scanner_mb)

    def in_python(lab: Lab, scan_id: int, _: int) -> Cost:
        began = time.perf_counter()
        run(lab, scan_id)
        return Cost("Python", time.perf_counter() - began)

    def from_the_page(lab: Lab, scan_id: int, _: int) -> Cost:
        with server_of(lab) as server:
            began = time.perf_counter()
            server.api.post(f"scans/{scan_id}/resume")
            while server.api.get(f"scans/{scan_id}").json()["state"] == "running":
                time.sleep(0.5)
            return Cost("web", time.perf_counter() - began)

    counts = bench.sizes.tiles
    for way, count in (*((as_command, count) for count in counts), (in_python, counts[0]), (from_the_page, counts[0])):
        with bench.lab(f"{way.__name__} {count}") as lab:
            config = replay(lab, bench.data_set, scan_speed.COLUMNS, count // scan_speed.COLUMNS, overlap=0.1)
            cost = way(lab, scan_id := begin(lab, config), count)
            if (report := control.report_of(lab, scan_id)).state != "finished":
                raise SystemExit(report.summary())
        yield Row("scan", f"{count:,} tiles", count, cost)
    scanned = {count: bench.scratch / f"as_command {count}" for count in counts}
    for count, folder in scanned.items():
        yield Row("reanalyse", f"{count:,} tiles", count, command("reanalyse", "--again", "--lab", folder))
    for count, folder in scanned.items():
        archive = bench.scratch / "backup.zip"
        cost = command("backup", archive, "--lab", folder, tidy=archive.unlink)
        yield Row("backup", f"{count:,} tiles", count, cost)


def training(bench: Bench) -> Iterator[Row]:
    """The first row of each is mostly start-up."""
    out = bench.scratch / "trained"
    jobs = {
        "synth": ("synth", "--count"),
        "pre-train scout": ("train", "scout", "--steps"),
        "tune scout": ("train", "scout", "--data", bench.scratch / "labelled", "--steps"),
        "tune MaskTerial": ("train", "maskterial", "--data", bench.scratch / "labelled", "--steps"),
    }
    write_data_set(Generator((1024, 1024), ("graphene",)), 5, 0, bench.scratch / "labelled")
    for name, arguments in jobs.items():
        for count in (3, 30):
            cost = command(*arguments, count, "--out", out, tidy=partial(shutil.rmtree, out))
            yield Row(name, f"{arguments[-1]} {count}", count, cost)


def wafers(bench: Bench) -> Iterator[Row]:
    """What a scan does besides imaging and detecting, which for a wafer would take an hour."""
    diameter_mm = bench.sizes.wafer_mm
    wafer = shapely.Point(0, 0).buffer(500 * diameter_mm)
    outlines = {"a 1 cm² chip": shapely.box(0, 0, 10_000, 10_000), f"a {diameter_mm:g} mm wafer": wafer}
    step_um = np.multiply(database.TILE_PX, 0.9 * database.PIXEL_UM)
    plans = {name: serpentine(outline, step_um) for name, outline in outlines.items()}
    for name, outline in outlines.items():
        yield Row("plan a raster", name, len(plans[name]), python(partial(serpentine, outline, step_um)))
    rich, (width, height) = cycle(found for _, found in database.tiles(0, 20)), database.TILE_PX
    with bench.lab("wafers") as lab:
        for name, plan in plans.items():
            places = (Affine.similarity(database.PIXEL_UM, shift=tile.centre_um - step_um / 1.8) for tile in plan)
            shots = [Shot(number=n, pixel_to_stage=place, width=width, height=height) for n, place in enumerate(places)]
            seen = [(shot, Analysis() if shot.number % RICH_TILE_EVERY else next(rich)) for shot in shots]
            began = time.perf_counter()
            scan(lab, seen, name, outline=outlines[name])
            yield Row("store and finish", name, len(plan), Cost("Python", time.perf_counter() - began))
        with server_of(lab) as server:
            for name, plan in plans.items():
                yield Row("chip map", name, len(plan), server.get("chips/map", chip=name))
            for scan_id, (name, plan) in enumerate(plans.items(), 1):
                yield Row("coverage", name, len(plan), server.get(f"scans/{scan_id}/coverage", chip=name))


def labs(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        opened = {}
        for terraces in bench.sizes.terraces:
            lab = stack.enter_context(bench.lab(f"{terraces} terraces"))
            web.fill_with_pictures(lab, terraces * database.FLAKES_PER_TILE // database.TERRACES_PER_TILE, bench.real)
            opened[terraces] = lab, stack.enter_context(server_of(lab))
        for feature, aim, cost_of in _lab_jobs(bench.scratch / "flakes.csv"):
            for terraces, (lab, server) in opened.items():
                yield Row(feature, f"{terraces:,} terraces", terraces, cost_of(lab, server), aim)
        if chromium := shutil.which("chromium"):
            playwright = stack.enter_context(sync_playwright())
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
            for terraces, (_, server) in opened.items():
                page = browser.new_page(viewport=web.LAPTOP)
                time.sleep(web.WINDOW_S)
                cost = Cost("web", web.open_gallery(page, f"{server.address}/flakes") / 1000)
                page.close()
                yield Row("gallery's screen", f"{terraces:,} terraces", terraces, cost, "1,000 ms")


def _lab_jobs(csv: Path) -> Iterator[tuple[str, str, Callable[[Lab, Server], Cost]]]:
    def cli(*arguments: object) -> Callable[[Lab, Server], Cost]:
        return lambda lab, _: command(*arguments, "--lab", lab.folder)

    recipe = load_recipe(RECIPE)
    wish = {"recipe": recipe.model_dump(mode="json")}
    yield "flakes", "50 ms", lambda lab, _: python(partial(lab.flakes, **FILTER))
    yield "flakes", "1,000 ms", cli("flakes", *_options(FILTER))
    yield "flakes", "", lambda _, server: server.get("flakes", **FILTER)
    yield "stack plan", "", lambda lab, _: python(partial(plan_stacks, lab, recipe))
    yield "stack plan", "", cli("stack", "plan", RECIPE)
    yield "stack plan", "", lambda _, server: server.cost(partial(server.api.post, "plans", json=wish))
    yield "locate", "", lambda lab, _: python(partial(landmarks_for, lab, 1))
    yield "locate", "", cli("locate", 1)
    yield "locate", "", lambda _, server: server.get("flakes/1/landmarks")
    yield "export 1,000", "", lambda lab, _: python(lambda: export(lab, lab.flakes(limit=1000), csv))
    yield "export 1,000", "", cli("export", csv, "--limit", 1000)
    yield "export 1,000", "", lambda _, server: server.get("export/csv", limit=1000)
    yield "yield", "", lambda lab, _: python(lab.yields)
    yield "yield", "", cli("yield")
    yield "yield", "", lambda _, server: server.get("yields/crystal")
    yield "label queue", "", lambda lab, _: python(partial(label_queue, lab))
    yield "label queue", "", cli("queue")
    yield "label queue", "", lambda _, server: server.get("queue")
