"""A tile's way: to the workers without a copy, to disk as one JPEG, and into the database in one transaction."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import compress

import numpy as np

from flakescope.app.scan.config import at_scale
from flakescope.app.scan.report import ChipReport
from flakescope.app.scan.rim import Rim
from flakescope.app.scan.session import Session
from flakescope.app.scan.wafer import Wafer, alike, with_median
from flakescope.app.workers import Crew
from flakescope.core.errors import FlakescopeError
from flakescope.core.terrace import Analysis, Rgb, Terrace
from flakescope.db.records import Shot, Survey, Tile
from flakescope.vision.thickness import Ladder

MAX_BYTES_IN_HAND = 100_000_000
"""Of frames that wait for their analysis. Past it the scan waits, so slow workers slow the stage."""
MAX_TILES_IN_HAND = 64
WAIT_S = 0.1
RECENT_TILES = 200


class Pipeline:
    """For one chip. Tiles are committed as their results come, in any order; the others are imaged again on resume."""

    def __init__(self, session: Session, crew: Crew, survey: Survey, chip: ChipReport) -> None:
        self._session, self._crew, self._survey, self._chip = session, crew, survey, chip
        self.ingest = session.lab.ingest(survey, Ladder(survey.search, session.model))
        self._in_hand: dict[Future[Analysis], tuple[Shot, int]] = {}
        self._wafer, self._rim = Wafer(survey.outline_um), Rim(survey.outline_um)
        self._settled_colour: Rgb | None = None
        self.failures_in_a_row = 0
        self.last_failure = ""
        for tile in session.lab.tiles.all(survey=survey.id, state="done"):
            self._wafer.note(tile)
        chip.finished, chip.failed, chip.gaps, chip.warnings = False, 0, 0, []

    def put(self, shot: Shot, rgb: np.ndarray, jpeg: bytes | None = None, earlier: tuple[Terrace, ...] = ()) -> None:
        """A shot that has a picture is a stored tile, analysed anew. `jpeg` is `rgb` as a file already has it."""
        search = at_scale(self._survey.search, shot.pixel_to_stage.scale)
        bit_depth = 8 if rgb.dtype == np.uint8 else shot.bit_depth
        shot = with_median(shot, rgb, bit_depth)
        self._wafer.note(shot)
        self._rim.note(shot, rgb, bit_depth)
        substrate_rgb = self._settled_colour or self._wafer.colour(RECENT_TILES)
        result = self._crew.dispatcher.submit(rgb, search, bit_depth, substrate_rgb, earlier)
        if not shot.picture:
            picture = self.ingest.save_picture(shot.number, jpeg or rgb, shot.bit_depth)
            shot = shot.model_copy(update={"picture": picture})
        self._in_hand[result] = shot, rgb.nbytes
        self._commit(timeout_s=0)
        while self._is_full() or (self._in_hand and self._session.pause_requested):
            self._commit(WAIT_S)
        self._session.checkpoint()

    def gap(self, shot: Shot, reason: str) -> None:
        self.ingest.gap(shot, reason)
        self._chip.gaps += 1
        self._session.tile_handled(self._chip)
        self._session.checkpoint()

    def _skip(self, reason: str) -> None:
        """A stored tile that cannot be analysed anew keeps the results that it has."""
        if not self._chip.failed:
            self._chip.warnings.append(f"some tiles keep their earlier results. The first: {reason}")
        self._chip.failed += 1

    def put_stored(self, tile: Tile, earlier: tuple[Terrace, ...] = ()) -> None:
        try:
            rgb = self._session.lab.pictures.read(tile.picture or "")
        except FlakescopeError as error:
            self._skip(str(error))
        else:
            self.put(tile, rgb, earlier=earlier)

    def complete(self) -> None:
        """Wait for all results. Then redo the tiles that were judged against another colour than the wafer's."""
        self.drain()
        if colour := self._wafer.colour():
            self._settled_colour = colour
            tiles = self._session.lab.tiles.all(survey=self._survey.id, state="done", with_picture=True)
            for tile in compress(tiles, ~alike([tile.substrate_rgb for tile in tiles], colour)):
                if tile.model == self._session.model.hash:
                    self._chip.done -= 1
                    self.put_stored(tile)
            self.drain()

    def drain(self) -> None:
        while self._in_hand:
            self._commit(WAIT_S)

    def _is_full(self) -> bool:
        sizes = [size for _, size in self._in_hand.values()]
        return len(sizes) >= MAX_TILES_IN_HAND or (len(sizes) > 1 and sum(sizes) > MAX_BYTES_IN_HAND)

    def _commit(self, timeout_s: float) -> None:
        if not self._has_workers() and timeout_s and not any(result.done() for result in self._in_hand):
            with self._session.doing("waiting for a worker"):
                while not self._has_workers():
                    time.sleep(WAIT_S / 4)
                    self._session.pulse()
        answered = wait(self._in_hand, timeout_s, FIRST_COMPLETED).done
        for result in [result for result in self._in_hand if result in answered]:
            self._store(self._in_hand.pop(result)[0], result)
        self._session.pulse()

    def _has_workers(self) -> bool:
        self._crew.tend()
        self._session.report.workers = self._crew.dispatcher.workers
        return bool(self._session.report.workers)

    def _store(self, shot: Shot, result: Future[Analysis]) -> None:
        try:
            analysis = result.result()
        except FlakescopeError as error:
            if isinstance(shot, Tile):
                self._skip(str(error))
            else:
                self.ingest.fail(shot, str(error))
                self._chip.failed += 1
            self.failures_in_a_row, self.last_failure = self.failures_in_a_row + 1, str(error)
        else:
            self.ingest.add(shot, self._rim.on_chip(shot, analysis), model=self._session.model.hash, replace=True)
            self._chip.done += 1
            self.failures_in_a_row = 0
        self._session.report.latest_picture = shot.picture
        self._session.tile_handled(self._chip)
