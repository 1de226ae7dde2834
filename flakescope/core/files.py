"""Reading within a size limit, and writing whole or not at all."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from flakescope.core.errors import FlakescopeError
from flakescope.core.paths import expanded

REPLACE_WAITS_S = (0.02, 0.1, 0.5)


def read_bytes(path: str | Path, limit: int) -> bytes:
    file = expanded(path)
    try:
        if (size := file.stat().st_size) > limit:
            raise FlakescopeError(f"{path} has {size / 1e6:,.1f} MB; the limit is {limit / 1e6:,g} MB")
        return file.read_bytes()
    except OSError as error:
        raise FlakescopeError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: str | Path, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FlakescopeError(f'{path} is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from None


def read_json(path: Path, limit: int) -> Any:
    """The parser refuses more than 200 levels of nesting."""
    try:
        return from_json(read_text(path, limit))
    except ValueError as error:
        raise FlakescopeError(f"{path} is not valid JSON: {error}") from None


def refuse_filled(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise FlakescopeError(f"{folder} is not empty; choose another folder, so that nothing is overwritten")


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """A kill or a full disk leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except PermissionError as error:
        reason = f"{error.strerror} (is it read-only, or open in another program?)"
        raise PermissionError(error.errno, reason, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while anything, even a virus scanner, reads either file."""
    for wait_s in REPLACE_WAITS_S:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(wait_s)
    partial.replace(path)
