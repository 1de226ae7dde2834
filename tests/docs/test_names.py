"""All that the manual names exists: commands, options, pages, headings and benchmarks."""

import re

import pytest
import typer

from flakescope.app.cli.main import app
from tests.docs.manual import PAGES, ROOT, commands, prose

FLAKESCOPE = typer.main.get_command(app)
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*(?![\w…-])")
TORCHRUN_OPTIONS = {"--nnodes", "--rdzv-endpoint"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def command_of(words):
    command = FLAKESCOPE
    for word in words:
        if not hasattr(command, "commands") or not re.fullmatch(r"[a-z][a-z-]*", word):
            break
        assert word in command.commands, f"there is no command {word!r}, as in {words}"
        command = command.commands[word]
    return command


def options_of(command):
    """With those of the commands below it."""
    own = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
    return own.union(["--help"], *map(options_of, getattr(command, "commands", {}).values()))


@each_page
def test_commands_have_the_options_that_they_are_shown_with(page):
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    short = [f"flakescope {span}" for span in spans if " --" in span and span.split()[0] in FLAKESCOPE.commands]
    fenced = [line for line in page.read_text("utf-8").splitlines() if line not in prose(page)]
    for words in commands("\n".join(fenced + spans + short)):
        assert set(OPTION.findall(" ".join(words))) <= options_of(command_of(words)), words
    benchmarks = "".join(file.read_text("utf-8") for file in (ROOT / "benchmarks").glob("*.py"))
    lone = {option for span in spans if span.startswith("--") for option in OPTION.findall(span)}
    assert lone <= options_of(FLAKESCOPE) | {
        "--nnodes",
        "--rdzv-endpoint",
        *OPTION.findall(benchmarks),
    }  # Also torchrun's.


@each_page
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.+)", prose(target), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for name in re.findall(r"\bbenchmarks\.([a-z_]+)", page.read_text("utf-8")):
        assert (ROOT / "benchmarks" / f"{name}.py").exists()
