"""Runs the manual's examples, each block in a folder of its own that holds a small lab and a simulated rig."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from flakescope import FlakescopeError
from flakescope.app.cli.main import app
from flakescope.app.lab import Server
from flakescope.app.nightly.settings import Orders
from flakescope.app.recipes import load_recipe
from flakescope.app.scan.config import Config, load_config
from flakescope.app.stacks.reserving import reserve_flakes
from flakescope.app.web.server import create_app
from flakescope.core.pictures import write_picture
from flakescope.optics.materials import load_material
from flakescope.scanner.settings import RigSettings
from flakescope.scanner.sim.install import write_simulated_rig
from flakescope.scanner.sim.settings import Simulation
from flakescope.scanner.sim.truth import save_true_calibration
from tests.docs.manual import blocks, commands
from tests.scan import small
from tests.stacking.conftest import _scanned, ids, lab  # noqa: F401
from tests.stream.conftest import own_home  # noqa: F401
from tests.web.serving import serving

NOT_RUN = {
    "never ends, or takes long": r"serve|worker|demo|calibrate|train|outline|retrain --minutes|.* --few-shot",
    "needs a lab's own files or server": r"init --cfg|(models )?import|move-to-postgres|evaluate|.* --model",
    "needs a stage or a scan in some state": r"locate .*--(at|rig)|scan --resume",
}
"""`test_names` checks that these exist, and the tests of their packages run them."""
SIMULATION = small.simulation(chips=[small.GRAPHENE.model_copy(update={"size_um": (500, 450)})])
SCAN = """
rig: rig.yaml
chips: [{material: graphene, oxide_nm: 90}]
workers: {listen: "tcp://127.0.0.1:0"}
"""
LOADERS = (
    *(load_config, load_recipe, lambda file: load_material(str(file))),
    *(kind.load for kind in (Config, Orders, RigSettings, Server, Simulation)),
)


def each(found):
    return pytest.mark.parametrize("block", found, ids=lambda block: block.place)


def runnable(text):
    """A synopsis is run without what it has in brackets."""
    skipped = re.compile("|".join(NOT_RUN.values()))
    return [words for words in commands(re.sub(r"\[.*\]", "", text)) if not skipped.match(" ".join(words))]


@pytest.fixture
def rgb():
    picture = np.random.default_rng(0).normal((150, 130, 170), 1, (300, 400, 3))
    picture[100:180, 150:250] *= (0.88, 0.88, 0.92)
    return picture.astype(np.uint8)


@pytest.fixture
def made_real(lab, ids, rgb, tmp_path, monkeypatch):  # noqa: F811
    """Lays out the files that examples name, and gives a function that puts this lab's ids and paths in theirs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLAKESCOPE_LAB", str(lab.folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    lab.chips.edit(lab.flake(ids.channel).chip, label="G12")
    lab.inventory.edit(ids.channel, stars=3)
    for file in ("picture.jpg", "pictures/G12/a.png", "my-pictures/a.png", "tiles/a.png"):
        write_picture(Path(file), rgb)
    flakes = {"41": ids.lid, "7": ids.channel, "58": ids.base, "412": ids.bilayer, "87": ids.spare}
    names = flakes | {"413": ids.far, "414": ids.low, "E:/backups": ".", "D:": "."}
    names |= dict.fromkeys(("~/lab", "flakescope-lab", "LAB"), lab.folder.as_posix())
    pattern = re.compile(rf"(?<![\w.-])({'|'.join(names)})(?![\w.-])")
    return lambda text: pattern.sub(lambda found: str(names[found[0]]), text)


def install_rig(lab):  # noqa: F811
    write_simulated_rig(Path(), SIMULATION)
    save_true_calibration(SIMULATION, lab.folder)
    Path("scan.yaml").write_text(SCAN)


@each([block for block in blocks("", "powershell") if runnable(block.text)])
def test_commands_run(block, made_real, lab):  # noqa: F811
    todo = runnable(block.text)
    if ["init"] not in todo:
        install_rig(lab)
    for words in todo:
        result = CliRunner().invoke(app, list(map(made_real, words)), catch_exceptions=False)
        assert result.exit_code == 0, f"{words}: {result.output}"
        if words == ["init"]:
            install_rig(lab)  # In place of the starter's large holder, and of calibrating it.


@each(blocks("python"))
def test_python_runs(block, made_real, lab, ids, rgb):  # noqa: F811
    install_rig(lab)
    if "httpx" not in block.text:
        exec(made_real(block.text), {"rgb": rgb})
        return
    reserve_flakes(lab, "first", "Ana", load_recipe("encapsulated-graphene"), [ids.lid, ids.channel, ids.spare])
    with serving(create_app(lab)) as address:
        exec(block.text.replace("http://127.0.0.1:8407", address), {})


@each(blocks("sql"))
def test_sql_finds_something(block, lab):  # noqa: F811
    with closing(sqlite3.connect(lab.database.name)) as connection:
        assert connection.execute(block.text).fetchall()


@each(blocks("yaml"))
def test_yaml_is_a_valid_file_of_some_kind(block, tmp_path):
    (file := tmp_path / "example.yaml").write_text(block.text, "utf-8")
    (tmp_path / "res2.csv").write_text("wavelength_nm,n,k\n380,4,1\n780,4,0\n")
    refusals = []
    for load in LOADERS:
        try:
            load(file)
        except FlakescopeError as error:
            refusals.append(str(error))
    assert len(refusals) < len(LOADERS), "\n".join(refusals)
