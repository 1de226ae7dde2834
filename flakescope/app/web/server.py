"""The application, and the server that runs it."""

import socket
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from flakescope.app.lab import Lab
from flakescope.app.web.api import chips, flakes, locate, models, pictures, scans, scribbles, session, stacks
from flakescope.app.web.guard import Guard
from flakescope.app.web.login import Login
from flakescope.app.web.pages import add_pages
from flakescope.core.errors import FlakescopeError, NotFound
from flakescope.stream.access import is_loopback

DESCRIPTION = (
    "Lengths are in µm. A refusal has a status of 400 or more (404 for an unknown id) and says why in `detail`. "
    "A server with a password wants the header `Authorization: Bearer PASSWORD`."
)


def create_app(lab: Lab, rigs: Sequence[Path] = (), password: str | None = None) -> FastAPI:
    """`rigs` are the microscopes that the page may drive, besides those that the lab has scanned with."""
    app = FastAPI(
        title="flakescope",
        description=DESCRIPTION,
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages come from a CDN.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_exception_handler(FlakescopeError, lambda _, error: _refusal(400, str(error)))
    app.add_exception_handler(NotFound, lambda _, error: _refusal(404, str(error)))
    app.add_exception_handler(OverflowError, lambda _, error: _refusal(400, "a number is too large"))
    app.add_exception_handler(OSError, lambda _, error: _refusal(500, str(error)))
    app.exception_handler(RequestValidationError)(lambda _, error: _refusal(422, _faults_in(error)))
    app.state.lab, app.state.login = lab, Login(password) if password else None
    app.state.rigs = [file.expanduser().resolve() for file in rigs]  # Loading a rig changes the working folder briefly.
    app.add_middleware(Guard, login=app.state.login)
    for subject in (flakes, locate, chips, stacks, scribbles, scans, models, pictures, session):
        app.include_router(subject.router, prefix="/api")
    add_pages(app)
    return app


def _refusal(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"detail": reason}, status)


def _faults_in(error: RequestValidationError) -> str:
    faults = (": ".join(filter(None, (".".join(map(str, fault["loc"][1:])), fault["msg"]))) for fault in error.errors())
    return "\n".join(faults).replace("Value error, ", "")


def run_server(app: FastAPI, host: str, port: int, tls: Path | None, say: Callable[[str], None]) -> None:
    """Until Ctrl-C."""
    config = uvicorn.Config(app, log_level="warning", ssl_certfile=tls, proxy_headers=False)
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError):
        raise FlakescopeError(f"{tls} must hold a certificate and its key, both as PEM") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FlakescopeError(f"cannot listen on {host}:{port}: {error.strerror}; try another --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        if not (tls or is_loopback(host)):
            say("Without --tls, anyone who can watch this network can read the password.")
        say(f"Open {'https' if tls else 'http'}://{name}:{listener.getsockname()[1]}  (Ctrl-C ends this; scans go on)")
        uvicorn.Server(config).run([listener])
