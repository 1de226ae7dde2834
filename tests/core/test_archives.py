import zipfile

import pytest

from flakescope.core.archives import opened_zip
from flakescope.core.errors import FlakescopeError


def packed(path, count, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.comment = b"from another lab"
        for number in range(count):
            archive.writestr(str(number), "x")
    return path


@pytest.mark.parametrize("zip64", [False, True])
def test_files_are_counted_against_the_limit(tmp_path, monkeypatch, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    with opened_zip(packed(tmp_path / "a.zip", 3), max_files=3) as archive:
        assert archive.read("2") == b"x"
    with pytest.raises(FlakescopeError, match="limit of 2 files"), opened_zip(tmp_path / "a.zip", max_files=2):
        pass


def test_a_compression_that_cannot_be_unpacked_in_pieces_is_refused(tmp_path):
    with pytest.raises(FlakescopeError, match="plain"), opened_zip(packed(tmp_path / "a.zip", 1, zipfile.ZIP_BZIP2), 9):
        pass
