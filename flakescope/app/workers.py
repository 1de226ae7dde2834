"""Vision workers: being one, and having some."""

import os
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from flakescope.core.errors import FlakescopeError
from flakescope.core.model import Model
from flakescope.core.settings import Settings
from flakescope.core.terrace import Search
from flakescope.stream.access import ANY_LOCAL_PORT, USUAL_ADDRESS, Access, Keys
from flakescope.stream.dispatcher import Dispatcher
from flakescope.stream.local import LocalWorkers
from flakescope.stream.worker import Analyse, work

MAX_THREADS = 8


class WorkerSettings(Settings):
    local: Annotated[int, Field(ge=0, le=32)] = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    listen: str | None = None
    keys: Path | None = None
    patience_s: PositiveFloat = 180.0

    def access(self) -> Access | None:
        if self.keys and not self.listen:
            raise FlakescopeError("keys need an address to listen at, such as tcp://0.0.0.0:7407")
        return Access(self.listen, Keys.of("scanner", self.keys) if self.keys else None) if self.listen else None


def run_worker(
    address: str | None, keys: Path | None, device: str, threads: int | None, name: str | None, model: Path | None
) -> None:
    """Serve the scans at an address until stopped. `model` is used only by the scans that ask for its hash."""

    def prepare(search: Search, model: Model) -> Analyse:
        from flakescope.vision.detector import Detector  # The scanning process imports this module too.

        if threads:  # Idle pools spin, and would take the scanning process's core.
            cv2.setNumThreads(threads)
        return Detector.for_search(search, model, device, threads or 0).analyse

    access = Access(address or USUAL_ADDRESS, Keys.of("worker", keys) if keys else None)
    work(access, prepare, name or f"{socket.gethostname()}-{os.getpid()}", Model(model))


class Crew:
    """A dispatcher with its local workers. Call `tend` often while waiting for results."""

    def __init__(self, model: Model, searches: Iterable[Search], settings: WorkerSettings) -> None:
        self.model, self._settings = model, settings
        self._local = LocalWorkers(self._command, settings.local)
        with ExitStack() as stack:
            dispatcher = Dispatcher(model, searches, settings.access(), settings.patience_s, self._local.kill)
            self.dispatcher = stack.enter_context(dispatcher)
            stack.enter_context(self._local)
            self.tend()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def tend(self) -> None:
        self.dispatcher.check()
        self._local.tend(self.dispatcher.workers)

    def _command(self, name: str) -> list[str]:
        spare_cores = (os.cpu_count() or 2) - 1  # One is the scanning process's.
        options = {
            "connect": self.dispatcher.local_address,
            "device": self._settings.device,
            "threads": min(max(spare_cores // self._settings.local, 1), MAX_THREADS),
            "model": self.model.folder.resolve(),
            "name": name,
            "parent": os.getpid(),
        }
        return [sys.executable, "-m", "flakescope", "worker", *(f"--{key}={value}" for key, value in options.items())]


def check_worker(model: Model) -> None:
    """Have a local worker analyse one picture, or raise FlakescopeError."""
    search = Search(material="graphene")
    with Crew(model, [search], WorkerSettings(listen=ANY_LOCAL_PORT)) as crew:
        answer = crew.dispatcher.submit(np.full((256, 256, 3), (130, 110, 150), np.uint8), search)
        while not answer.done():
            crew.tend()
            time.sleep(0.05)
        answer.result()
