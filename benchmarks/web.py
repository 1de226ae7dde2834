"""The page in Chromium on a large lab: its first screen, the next flake, and what browsing costs a running scan.

    python -m benchmarks.web [--flakes 100000] [--seconds 60] [--real DIR]

Browser, server, scan and worker all share this computer. The scan's stage is simulated, and moves in real time.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.database import FLAKES_PER_TILE, TILE_PX, fill, tiles
from benchmarks.table import server_of
from flakescope.app.lab import Lab
from flakescope.app.scan import control
from flakescope.app.scan.run import begin, run_in_background
from flakescope.core.pictures import pictures_in, read_picture
from flakescope.scanner.sim.settings import SimChip, Simulation
from tests.scan.holders import holder

TILES_PER_CHIP = 100
LAPTOP = {"width": 1366, "height": 768}
SEARCHES = ("", "?material=wse2&layers=1&min_area_um2=200", "?material=hbn&thickness_nm=15-35&sort=inscribed")
DECISIONS = 20
LOOK_S = 0.5
TURNS = ("alone", "watched", "reviewed")
"""Taken forwards and then backwards, so that a drift in the rate cancels."""
TURN_S = 10
WINDOW_S = 3
"""For the browser to finish opening its window."""

FIRST_SCREEN = """() => new Promise(function check(done) {
  const inView = [...document.querySelectorAll(".card img")].filter(i => i.getBoundingClientRect().top < innerHeight);
  const shown = inView.length && inView.every(image => image.naturalWidth);
  shown ? done(performance.now()) : setTimeout(() => check(done), 20);
})"""
NEXT_FLAKE = """async key => {
  const [began, main] = [performance.now(), document.querySelector("main")];
  const replaced = new Promise(done => new MutationObserver(done).observe(main, { childList: true }));
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await replaced;
  await document.querySelector(".backdrop image").decode();
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


def fill_with_pictures(lab: Lab, flakes: int, real: Path | None) -> None:
    """Tiles share picture files, but nothing keeps a decoded one, so each thumbnail costs what it would in a lab."""
    noise = np.random.default_rng(0).normal((150, 120, 180), 2.5, (*TILE_PX[::-1], 3)).astype(np.uint8)
    frames = map(read_picture, pictures_in([real / "aachen-graphene" / "images"])[:10]) if real else [noise]
    pictures = cycle([lab.pictures.save(0, f"{number}.jpg", rgb) for number, rgb in enumerate(frames)])
    seen = [(shot.model_copy(update={"picture": next(pictures)}), found) for shot, found in tiles(1, TILES_PER_CHIP)]
    fill(lab, seen, max(-(-flakes // (TILES_PER_CHIP * FLAKES_PER_TILE)), 4))  # Four chips hold every material.


def open_gallery(page: Page, address: str) -> float:
    """Milliseconds until every picture in view has arrived."""
    page.goto(address, wait_until="commit")
    return page.evaluate(FIRST_SCREEN)


def open_first_flake(page: Page) -> None:
    page.keyboard.press("Enter")
    page.wait_for_selector(".workbench")


def decide(page: Page, key: str) -> float:
    """Milliseconds from a decision to the next flake's picture."""
    time.sleep(LOOK_S)
    return page.evaluate(NEXT_FLAKE, key)


def cpu_ms(server: psutil.Process) -> np.ndarray:
    """The server's and the browser's so far. Unlike elapsed time, it means something on a busy machine."""
    browser = [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]
    return 1000 * np.array([sum(sum(each.cpu_times()[:4]) for each in group) for group in ([server], browser)])


def browsing(browser: Browser, address: str, server: psutil.Process) -> None:
    spent = "CPU: server {:.0f} ms, browser {:.0f} ms".format
    page = browser.new_page(viewport=LAPTOP)
    time.sleep(WINDOW_S)
    print("The first visit has an empty cache. The others have the page's code, and none of their pictures.")
    for search in SEARCHES:
        before_ms = cpu_ms(server)
        first_ms = open_gallery(page, f"{address}/flakes{search}")
        print(f"First screen: {first_ms:.0f} ms (target: 1000). {spent(*cpu_ms(server) - before_ms)}. /flakes{search}")
    open_first_flake(page)
    before_ms = cpu_ms(server)
    times_ms = [decide(page, "kx"[number % 2]) for number in range(DECISIONS)]
    each = spent(*(cpu_ms(server) - before_ms) / DECISIONS)
    print(f"Next flake: median {np.median(times_ms):.0f} ms, slowest {max(times_ms):.0f} (target: 100). {each}.")
    page.close()


def while_scanning(browser: Browser, address: str, lab: Lab, seconds: float) -> None:
    """One scan, in turns: left alone, with its live page open, and with someone reviewing briskly."""
    scan = begin(lab, holder(lab, Simulation(chips=[SimChip(size_um=(15_000, 15_000))])))
    run_in_background(lab, scan)
    spent_s, done = Counter[str](), Counter[str]()
    try:
        while lab.tiles.counts(scan=scan)["done"] < 10:
            if not control.is_alive(lab, scan):
                raise SystemExit(control.report_of(lab, scan).summary())
            time.sleep(0.5)
        live = browser.new_page(viewport=LAPTOP)
        for turn in islice(cycle(TURNS + TURNS[::-1]), max(round(seconds / TURN_S), len(TURNS))):
            live.goto(f"{address}/scan/{scan}" if turn == "watched" else "about:blank")
            began_s, before = time.perf_counter(), lab.tiles.counts(scan=scan)["done"]
            if turn == "reviewed":
                open_gallery(live, f"{address}/flakes?decision=undecided")
                open_first_flake(live)
            while time.perf_counter() < began_s + TURN_S:
                decide(live, "k") if turn == "reviewed" else time.sleep(LOOK_S)
            spent_s[turn] += time.perf_counter() - began_s
            done[turn] += lab.tiles.counts(scan=scan)["done"] - before
    finally:
        if control.is_alive(lab, scan):
            control.stop(lab, scan)
        while control.is_alive(lab, scan):
            time.sleep(0.2)
    rates = {turn: done[turn] / spent_s[turn] for turn in done}
    for turn in TURNS[1:]:
        loss = 1 - rates[turn] / rates["alone"]
        print(f"Scan {turn}: {rates[turn]:.2f} tiles/s against {rates['alone']:.2f}, {loss:.0%} slower (target: 10%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flakes", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60, help="Of scanning; 0 leaves that out.")
    parser.add_argument("--real", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Lab(scratch, create=True) as lab, sync_playwright() as playwright:
        fill_with_pictures(lab, options.flakes, options.real)
        print(f"{lab.count(state='any'):,} flakes")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        with server_of(lab) as server:
            browsing(browser, server.address, server.process)
            if options.seconds:
                while_scanning(browser, server.address, lab, options.seconds)


if __name__ == "__main__":
    main()
