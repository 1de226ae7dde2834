"""The worker loop. It knows nothing of vision: the analysing function is handed in."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np

from flakescope.core.errors import FlakescopeError
from flakescope.core.model import Model
from flakescope.core.terrace import Analysis, Rgb, Search, Terrace
from flakescope.stream.access import Access
from flakescope.stream.link import Link
from flakescope.stream.messages import MAX_TEXT, Buffer, Chunk, Done, Failed, Fetch, Hello, Job, Offer, Rejected

log = logging.getLogger(__name__)

Analyse = Callable[
    [Sequence[np.ndarray], Sequence[Rgb | None], Sequence[int | None], Sequence[Sequence[Terrace]]], list[Analysis]
]
"""Takes pictures, with the expected substrate colour, the bit depth and the earlier terraces of each."""
Prepare = Callable[[Search, Model], Analyse]

BATCH = 4
CREDIT = 2 * BATCH
"""The next batch travels while this one is analysed."""
KEPT_ANALYSERS = 4
HELLO_S = 0.2
CHUNK_PATIENCE_S = 30


def work(access: Access, prepare: Prepare, name: str, at_hand: Model | None = None, stop: Event | None = None) -> None:
    """Serve one scan after another. The model `at_hand` saves a download for the scans that ask for its hash."""
    log.info("Waiting for a scan at %s.", access.address)
    with Link(access) as link, ExitStack() as downloads:
        worker = _Worker(link, prepare, name[:MAX_TEXT], at_hand, downloads)
        while not (stop and stop.is_set()):
            worker.step()


class _Worker:
    def __init__(self, link: Link, prepare: Prepare, name: str, at_hand: Model | None, downloads: ExitStack) -> None:
        self._link, self._name, self._at_hand, self._downloads = link, name, at_hand, downloads
        self._prepare = lru_cache(KEPT_ANALYSERS)(prepare)
        self._model: Model | None = None
        self._next_hello_s = 0.0

    def step(self) -> None:
        batch: list[tuple[Job, Buffer]] = []
        while len(batch) < BATCH:
            message, payload = self._link.receive(0 if batch else HELLO_S / 4)
            match message:
                case Job():
                    batch.append((message, payload))
                case Offer():
                    self._accept(message)
                case Rejected():
                    log.warning("The scan rejected a message: %s", message.reason)
                case None:
                    break
        for search, alike in groupby(batch, lambda item: item[0].search):
            self._answer(search, list(alike))
        if not batch and time.monotonic() >= self._next_hello_s:
            self._link.send(Hello(name=self._name, model=self._model.hash if self._model else None, credit=CREDIT))
            self._next_hello_s = time.monotonic() + HELLO_S

    def _accept(self, offer: Offer) -> None:
        if self._model and self._model.hash == offer.model:
            return
        self._model = None
        self._prepare.cache_clear()
        model = self._at_hand if self._at_hand and self._at_hand.hash == offer.model else self._download(offer)
        if model:
            for search in offer.searches[:KEPT_ANALYSERS]:
                self._prepare(search, model)
            self._model, self._next_hello_s = model, 0.0
            log.info("Working with model %s.", model.hash)

    def _download(self, offer: Offer) -> Model | None:
        """None if the scan went away meanwhile."""
        log.info("Fetching model %s (%.1f MB).", offer.model, sum(offer.file_bytes.values()) / 1e6)
        self._downloads.close()
        # Made only now: a scan ends its local workers by killing them, and those never download.
        scratch = TemporaryDirectory(prefix="flakescope-model-", ignore_cleanup_errors=True)
        folder = Path(self._downloads.enter_context(scratch))
        for name, size in offer.file_bytes.items():
            with (folder / name).open("wb") as file:
                while file.tell() < size:
                    if not (chunk := self._fetch(name, file.tell())):
                        return None
                    file.write(chunk)
        model = Model(folder)
        if model.hash != offer.model:
            raise FlakescopeError(
                f"the scan asks for model {offer.model} but sent {model.hash}; was its folder changed?"
            )
        return model

    def _fetch(self, name: str, offset: int) -> Buffer:
        self._link.send(Fetch(file=name, offset=offset))
        deadline_s = time.monotonic() + CHUNK_PATIENCE_S
        while time.monotonic() < deadline_s:
            message, payload = self._link.receive(HELLO_S)
            if message == Chunk(file=name, offset=offset):
                return payload
        return b""

    def _answer(self, search: Search, batch: list[tuple[Job, Buffer]]) -> None:
        jobs = [job for job, _ in batch]
        try:
            analyse = self._analyser(search, jobs[0].model)
            pictures = [job.picture(payload) for job, payload in batch]
            analyses = analyse(
                pictures, *zip(*((job.substrate_rgb, job.bit_depth, job.earlier) for job in jobs), strict=True)
            )
            for job, analysis in zip(jobs, analyses, strict=True):
                self._link.send(Done(id=job.id, analysis=analysis))
        except Exception as error:
            # The dispatcher sends each of them again, alone, which singles out the one to blame.
            reason = str(error) if isinstance(error, FlakescopeError) else f"{type(error).__name__}: {error}"
            for job in jobs:
                self._link.send(Failed(id=job.id, reason=reason[:MAX_TEXT]))

    def _analyser(self, search: Search, model_hash: str) -> Analyse:
        if not self._model or self._model.hash != model_hash:
            raise FlakescopeError(f"worker {self._name} does not have model {model_hash}")
        return self._prepare(search, self._model)
