"""The examples in README.md and docs/."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    place: str
    language: str
    text: str


def blocks(*languages):
    found = []
    for page in PAGES:
        text = page.read_text("utf-8")
        for match in FENCED.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            found.append(Block(f"{page.name}:{line}", *match.groups()))
    return [block for block in found if block.language in languages]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def commands(text):
    """The words after each `flakescope` that starts a command."""
    lines = re.findall(r"(?:^|/bin/|-m )flakescope (.+)", text, re.MULTILINE)
    return [shlex.split(line.replace("\\", "/"), comments=True) for line in lines]
