"""Servers to test against, and waiting for what they do."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager
from threading import Thread

import httpx
import uvicorn

from tests.scan.holders import start


@contextmanager
def serving(app):
    """Gives its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def served(lab):
    """A client of `flakescope serve`, and its process, which is then killed."""
    with start("serve", "--port", 0, "--lab", lab.folder, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            [address] = re.findall(r"http://127.0.0.1:\d+", process.stderr.readline())
            with httpx.Client(base_url=f"{address}/api/", timeout=None, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


def eventually(condition):
    """Returns its first true value. The test's own timeout ends a wait in vain."""
    while not (value := condition()):
        time.sleep(0.05)
    return value
