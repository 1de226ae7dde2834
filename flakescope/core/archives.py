"""Opening a ZIP file within limits."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flakescope.core.errors import FlakescopeError

_TAIL_BYTES = 66_000


@contextmanager
def opened_zip(path: Path, max_files: int) -> Iterator[zipfile.ZipFile]:
    """Damage that shows only while members are read is reported too."""
    try:
        if _stated_files(path) > max_files:
            raise FlakescopeError(f"{path} has more than the limit of {max_files:,} files")
        with zipfile.ZipFile(path) as archive:
            # Python unpacks the other methods in one piece, however large.
            if {member.compress_type for member in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise FlakescopeError(f"{path} has an unusual compression; pack it again as a plain (Deflate) ZIP")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, IndexError) as error:
        raise FlakescopeError(f"{path} is damaged, or is not a whole, unencrypted ZIP file: {error}") from None
    except OSError as error:
        raise FlakescopeError(f"cannot unpack {path}: {error.strerror}") from None


def _stated_files(path: Path) -> int:
    """From the archive's end record: ZipFile would list all the members before it could count them."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        before, found, record = file.read().rpartition(b"PK\5\6")
    if not found:
        raise zipfile.BadZipFile("its end is missing")
    zip64_record = before[-76:]
    return int.from_bytes(zip64_record[32:40] if zip64_record.startswith(b"PK\6\6") else record[6:8], "little")
