"""`worker` and `keys`."""

import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from flakescope.app.cli.output import say
from flakescope.app.cli.root import Device, DeviceOption, app


@app.command()
def worker(
    connect: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="Where the scan listens, if not at the usual port.")
    ] = None,
    keys: Annotated[Path | None, typer.Option(metavar="FILE", help="worker.key, for a scan that uses keys.")] = None,
    device: DeviceOption = Device.auto,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads to use.")] = None,
    name: Annotated[str | None, typer.Option(help="What the scan calls this worker.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A copy of a model, to save fetching it if a scan asks for it.")
    ] = None,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Analyse tiles for scans, on this computer or another, until Ctrl-C."""
    from flakescope.app.workers import run_worker
    from flakescope.stream.local import end_with

    if parent:
        end_with(parent)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a fetched model is removed.
        logging.basicConfig(format="%(message)s")
        logging.getLogger("flakescope").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        run_worker(connect, keys, device.value, threads, name, model)


@app.command()
def keys(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path("keys")) -> None:
    """Make the keys that let workers on other computers join a scan."""
    from flakescope.stream.access import make_keys

    scanner_file, worker_file = make_keys(folder.expanduser())
    say(
        "In the scan's config:\n"
        f"  workers:\n    listen: tcp://0.0.0.0:7407\n    keys: {scanner_file.resolve()}\n"
        f"Copy {worker_file} to each other computer, keep it secret, and run there:\n"
        "  flakescope worker --connect tcp://THIS-COMPUTER:7407 --keys worker.key"
    )
