"""The entry point."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from importlib import import_module

from flakescope.app import cli
from flakescope.app.cli.root import app
from flakescope.core.errors import FlakescopeError

# Each module of this package adds its commands to the groups in `root`.
for module in pkgutil.iter_modules(cli.__path__):
    import_module(f"{cli.__name__}.{module.name}")


def main() -> None:
    atexit.register(gc.freeze)  # The last collections, through every loaded library, take up to a fifth of a command.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # It would warn of every tag that a camera adds to a TIFF.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # Windows would pipe µm² in a legacy code page.
    try:
        app(prog_name="flakescope")
    except (FlakescopeError, OSError) as error:
        sys.exit(f"Error: {error}")
