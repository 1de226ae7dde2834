"""The scanning process's end of the stream: pictures in, futures of their analyses out."""

import logging
import socket
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, Self

import numpy as np
import zmq

from flakescope.core.errors import FlakescopeError
from flakescope.core.model import Model
from flakescope.core.terrace import Analysis, Rgb, Search, Terrace
from flakescope.stream import messages
from flakescope.stream.access import ANY_LOCAL_PORT, USUAL_ADDRESS, Access, Doorman
from flakescope.stream.ledger import Entry, Ledger
from flakescope.stream.link import notice_frozen_peers
from flakescope.stream.messages import Chunk, Done, Failed, Fetch, Hello, Job, Malformed, Offer, Ping, Rejected

log = logging.getLogger(__name__)

PING_S = 0.25


class Dispatcher:
    """Serves workers from a thread of its own, so that they come and go while the caller waits for a stage.

    It listens on loopback for this user's workers, at `local_address`, and also at `access` if that has keys.
    `on_hung` is told the name of a worker that has held pictures for `patience_s` without a word.
    """

    def __init__(
        self,
        model: Model,
        searches: Iterable[Search],
        access: Access | None = None,
        patience_s: float = 180,
        on_hung: Callable[[str], None] = lambda name: None,
    ) -> None:
        self._files = {file.name: file for file in model.files}
        sizes = {name: file.stat().st_size for name, file in self._files.items()}
        self._offer = Offer(model=model.hash, file_bytes=sizes, searches=tuple(dict.fromkeys(searches)))
        self._patience_s, self._on_hung = patience_s, on_hung
        self._ledger = Ledger()
        self._submitted: SimpleQueue[Entry] = SimpleQueue()
        self._closing = False
        self.workers: list[str] = []
        self.rejected = 0
        """How many malformed messages came."""
        with ExitStack() as stack:
            context = zmq.Context()
            stack.callback(context.destroy, linger=0)
            self._bell, self._ear = map(stack.enter_context, socket.socketpair())
            self._doorman = Doorman(context, access.keys if access else None)
            self._router = _router(context)
            self.local_address, self.address = self._listen(access)
            self._serving = stack.enter_context(ThreadPoolExecutor(1, "dispatcher")).submit(self._serve)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Futures that are still open stay so."""
        if not self._closing:
            self._closing = True
            self._bell.send(b"!")
            self._resources.close()

    def submit(
        self,
        rgb: np.ndarray,
        search: Search,
        bit_depth: int | None = None,
        substrate_rgb: Rgb | None = None,
        earlier: tuple[Terrace, ...] = (),
    ) -> Future[Analysis]:
        """Never blocks. `rgb` is sent without a copy, so it must not change. The future may raise AnalysisFailed."""
        job = Job(
            id=uuid.uuid4().hex,
            model=self._offer.model,
            search=search,
            height=rgb.shape[0],
            width=rgb.shape[1],
            dtype="uint8" if rgb.dtype == np.uint8 else "uint16",
            bit_depth=bit_depth,
            substrate_rgb=substrate_rgb,
            earlier=earlier,
        )
        entry = Entry(job, np.ascontiguousarray(rgb))
        self._submitted.put(entry)
        self._bell.send(b"!")
        return entry.result

    def check(self) -> None:
        """Raise whatever has ended the serving thread."""
        if self._serving.done():
            self._serving.result()

    def _listen(self, access: Access | None) -> tuple[str, str]:
        if access and access.keys:
            return Access(ANY_LOCAL_PORT).listen(self._router), access.listen(self._router)
        try:
            address = (access or Access(USUAL_ADDRESS)).listen(self._router)
        except FlakescopeError:
            if access:
                raise
            address = Access(ANY_LOCAL_PORT).listen(self._router)  # Another scan has the usual port.
        return address, address

    def _serve(self) -> None:
        poller = zmq.Poller()
        for source in (self._router, self._doorman.socket, self._ear.fileno()):
            poller.register(source, zmq.POLLIN)
        next_round_s = 0.0
        while not self._closing:
            ready = dict(poller.poll(round(PING_S * 1000)))
            if self._ear.fileno() in ready:
                self._ear.recv(4096)
            if self._doorman.socket in ready:
                self._doorman.answer()
            if self._router in ready:
                worker, *frames = self._router.recv_multipart()
                self._receive(worker, frames)
            if time.monotonic() >= next_round_s:
                self._look_after_workers()
                next_round_s = time.monotonic() + PING_S
            self._hand_out()
            self.workers = [account.name for account in self._ledger.accounts.values()]

    def _receive(self, worker: bytes, frames: list[bytes]) -> None:
        try:
            self._act(worker, messages.decode(frames)[0])
        except Malformed as error:
            self.rejected += 1
            if self.rejected == 1:
                log.warning("A malformed message was rejected (%s). Further ones are only counted.", error)
            self._send(worker, Rejected(reason=str(error)))

    def _act(self, worker: bytes, message: messages.Message) -> None:
        match message:
            case Hello() if message.model == self._offer.model:
                self._ledger.admit(worker, message.name, message.credit)
            case Hello():
                self._send(worker, self._offer)
            case Fetch() if message.file in self._files:
                with self._files[message.file].open("rb") as file:
                    file.seek(message.offset)
                    self._send(worker, Chunk(file=message.file, offset=message.offset), file.read(messages.CHUNK_BYTES))
            case Done():
                self._ledger.settle(worker, message.id, message.analysis, time.monotonic())
            case Failed():
                self._ledger.settle(worker, message.id, message.reason, time.monotonic())
            case _:
                raise Malformed(f"this {message.kind} message asks for nothing that a scan has")

    def _hand_out(self) -> None:
        while not self._submitted.empty():
            self._ledger.waiting.append(self._submitted.get())
        for worker, entry in self._ledger.assign(time.monotonic()):
            self._send(worker, entry.job, entry.rgb)

    def _look_after_workers(self) -> None:
        for worker in self._ledger.silent_since(time.monotonic() - self._patience_s):
            name = self._ledger.accounts[worker].name
            self._dismiss(worker, f"gave no answer for {self._patience_s:g} s")
            self._on_hung(name)
        for worker in list(self._ledger.accounts):
            self._send(worker, Ping())

    def _send(self, worker: bytes, message: messages.Message, payload: Any = None) -> None:
        try:
            # A full queue belongs to a worker that has stopped reading, and patience deals with those.
            with suppress(zmq.Again):
                self._router.send_multipart([worker, *messages.encode(message, payload)], zmq.NOBLOCK, copy=False)
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            self._dismiss(worker, "went away")

    def _dismiss(self, worker: bytes, reason: str) -> None:
        if (account := self._ledger.accounts.get(worker)) and account.held:
            log.warning("Worker %s %s; its tiles go to the next one.", account.name, reason)
        self._ledger.dismiss(worker, reason)


def _router(context: zmq.Context) -> zmq.Socket:
    router = context.socket(zmq.ROUTER)
    router.linger = 0  # Connections copy it at binding. One that broke with a tile unsent would block closing forever.
    router.router_mandatory = True
    router.maxmsgsize = messages.MAX_HEADER_BYTES
    router.rcvhwm = messages.MAX_CREDIT
    notice_frozen_peers(router)
    return router
