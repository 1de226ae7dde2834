"""Workers that a scan starts on its own computer, keeps alive, and takes with it when it ends."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

from flakescope.core.errors import FlakescopeError

MAX_FALSE_STARTS = 3
START_PATIENCE_S = 180
PARENT_CHECK_S = 0.2


class LocalWorkers:
    """`command(name)` gives a worker's command line. The worker must call `end_with` on this process."""

    def __init__(self, command: Callable[[str], list[str]], count: int) -> None:
        self._command = command
        self._processes: dict[str, subprocess.Popen[bytes] | None] = {f"local-{n + 1}": None for n in range(count)}
        self._false_starts = 0
        self._deadline_s = time.monotonic() + START_PATIENCE_S if count else math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in filter(None, self._processes.values()):
            process.kill()
            process.wait()

    def tend(self, connected: list[str]) -> None:
        """Start the workers that are not running. Give up if they keep ending, or if none connects."""
        if self._processes.keys() & connected:
            self._false_starts = 0
        if connected:
            self._deadline_s = math.inf
        elif time.monotonic() > self._deadline_s:
            raise FlakescopeError(f"no local worker has connected in {START_PATIENCE_S} s; does a firewall block it?")
        for name, process in self._processes.items():
            if process and process.poll() is None:
                continue
            self._false_starts += process is not None
            if process and self._false_starts > MAX_FALSE_STARTS * len(self._processes):
                raise FlakescopeError(f"the local worker cannot start (exit code {process.returncode}; see above)")
            # In a session of its own it is spared the terminal's Ctrl-C, and can finish the tiles that it holds.
            self._processes[name] = subprocess.Popen(
                self._command(name), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
            )

    def kill(self, name: str) -> None:
        if process := self._processes.get(name):
            process.kill()


def end_with(parent_pid: int) -> None:
    """End this process when its parent ends, even by `kill -9`, and leave Ctrl-C to the parent."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_CHECK_S)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
