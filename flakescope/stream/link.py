"""A worker's connection to whichever scan is listening at an address."""

import logging
from contextlib import suppress
from typing import Self

import zmq
from zmq.utils.monitor import recv_monitor_message

from flakescope.core.errors import FlakescopeError
from flakescope.stream import messages
from flakescope.stream.access import Access
from flakescope.stream.messages import Buffer, Malformed, Message, WrongVersion

log = logging.getLogger(__name__)

REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
MAX_BROKEN_HANDSHAKES = 5
FROZEN_AFTER_MS = 20_000


def notice_frozen_peers(socket: zmq.Socket) -> None:
    """Drop the connection to a frozen process, or over a pulled cable. Hung Python code still answers heartbeats."""
    socket.heartbeat_ivl, socket.heartbeat_timeout = FROZEN_AFTER_MS // 4, FROZEN_AFTER_MS


class Link:
    """Reconnects by itself. What is sent while no scan listens is dropped, since the next scan has no use for it."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._context = zmq.Context()
        self._dealer = self._context.socket(zmq.DEALER)
        self._dealer.immediate, self._dealer.linger = True, 0
        self._dealer.maxmsgsize = messages.MAX_PAYLOAD_BYTES
        notice_frozen_peers(self._dealer)
        self._handshakes = self._dealer.get_monitor_socket(
            REFUSALS | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_SUCCEEDED
        )
        self._broken_handshakes = 0

    def __enter__(self) -> Self:
        self._access.connect(self._dealer)
        return self

    def __exit__(self, *_: object) -> None:
        self._dealer.disable_monitor()
        self._context.destroy(linger=0)

    def send(self, message: Message) -> None:
        with suppress(zmq.Again):
            self._dealer.send_multipart(messages.encode(message), zmq.NOBLOCK)

    def receive(self, timeout_s: float) -> tuple[Message | None, Buffer]:
        """(None, b"") if nothing sound came in time."""
        if not self._dealer.poll(int(timeout_s * 1000)):
            self._check_handshakes()
            return None, b""
        try:
            return messages.decode([frame.buffer for frame in self._dealer.recv_multipart(copy=False)])
        except WrongVersion:
            raise
        except Malformed as error:
            log.warning("A malformed message was rejected: %s", error)
            return None, b""

    def _check_handshakes(self) -> None:
        while self._handshakes.poll(0):
            event = recv_monitor_message(self._handshakes)["event"]
            # A scan that cannot read our greeting just hangs up, but so does one that is ending.
            self._broken_handshakes = 0 if event == zmq.EVENT_HANDSHAKE_SUCCEEDED else self._broken_handshakes + 1
            if event & REFUSALS or self._broken_handshakes >= MAX_BROKEN_HANDSHAKES:
                cure = (
                    "its scanner.key and this worker.key must come from one run of `flakescope keys`"
                    if self._access.keys
                    else "give --keys if the scan uses keys, or else run the worker as the user who runs the scan"
                )
                raise FlakescopeError(f"the scan at {self._access.address} refused this worker: {cure}")
