from pathlib import Path

import pytest

from flakescope.core.paths import expanded, finder

ROOT = Path("data", "G7")
FILES = ["a.png", "left/a.png", "right/a.png", "Bild ü 1.5.JPG"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a.png", ["a.png"]),
        ("LEFT\\a", ["left/a.png"]),
        ("D:\\scans\\g7\\a.png", ["a.png"]),
        ("/elsewhere/a.png", FILES[:3]),
        ("bild u\u0308\xa01.5", ["Bild ü 1.5.JPG"]),
        ("a.jpg", []),
        ("", []),
    ],
)
def test_a_written_path_finds_its_file(written, meant):
    assert finder([ROOT / file for file in FILES], ROOT)(written) == [ROOT / file for file in meant]


def test_a_lock_file_of_excel_is_not_a_home_folder():
    assert expanded("~$where.csv").name.endswith("$where.csv")
