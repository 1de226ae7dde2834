"""`flakescope serve`: the web page."""

import os
from pathlib import Path
from typing import Annotated

import typer

from flakescope.app.cli.output import say
from flakescope.app.cli.root import DEFAULT_LAB, DEFAULT_RIG, LabOption, app


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8407,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other computers in, with a password.")] = "127.0.0.1",
    rig: Annotated[
        list[Path] | None, typer.Option(metavar="RIG.yaml", help="A microscope that the page may drive. Repeatable.")
    ] = None,
    tls: Annotated[Path | None, typer.Option(metavar="FILE.pem", help="A certificate and its key, for HTTPS.")] = None,
    lab: LabOption = DEFAULT_LAB,
) -> None:
    """Serve the lab's web page and JSON API. FLAKESCOPE_PASSWORD sets a password."""
    from flakescope.app.lab import Lab
    from flakescope.app.web.login import password_for
    from flakescope.app.web.server import create_app, run_server
    from flakescope.scanner.settings import RigSettings

    for file in rig or ():
        RigSettings.load(file)
    rigs = rig or ([DEFAULT_RIG] if DEFAULT_RIG.is_file() else [])
    password = password_for(host, os.environ.get("FLAKESCOPE_PASSWORD"), say)
    with Lab(lab, create=bool(rigs)) as opened:
        run_server(create_app(opened, rigs, password), host, port, tls, say)
