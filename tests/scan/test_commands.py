import json
from subprocess import PIPE

import numpy as np
import pytest
from typer.testing import CliRunner

from flakescope.app.cli.main import app
from flakescope.core.errors import FlakescopeError
from flakescope.core.pictures import write_picture
from tests.scan.holders import start


def flakescope(*arguments):
    process = start(*arguments, "--format", "json", stdout=PIPE, stderr=PIPE, encoding="utf-8")
    output, remarks = process.communicate()
    assert process.returncode == 0, remarks
    return json.loads(output), remarks


def test_the_demo_finds_flakes_for_a_stack_and_finds_them_again(tmp_path):
    first, remarks = flakescope("demo", "--lab", tmp_path / "demo")
    assert {flake["material"] for flake in first} == {"graphene", "hbn"}
    assert "The recipe encapsulated-graphene can now be built" in remarks
    assert all(flake["thickness_nm"] for flake in first)
    assert "Warning" not in remarks
    assert "flakescope serve" in remarks.splitlines()[-1]

    second, _ = flakescope("demo", "--lab", tmp_path / "demo")
    assert len({flake["id"] for flake in first} & {flake["id"] for flake in second}) >= len(first) - 1
    status, _ = flakescope("scan", "--status", "--lab", tmp_path / "demo")
    assert (status["scan"], status["state"]) == (2, "finished")


def test_a_worker_with_keys_joins_a_folder_scan_that_is_started_and_asked_from_the_command_line(tmp_path, lab):
    rgb = np.random.default_rng(0).normal((150, 130, 170), 1, (300, 400, 3))
    rgb[100:180, 150:250] *= (0.88, 0.88, 0.92)
    write_picture(tmp_path / "G1" / "one.png", rgb.astype(np.uint8))
    assert CliRunner().invoke(app, ["keys", str(tmp_path / "keys")]).exit_code == 0
    (tmp_path / "scan.yaml").write_text(
        "pictures: G1\nchip: {material: graphene, oxide_nm: 90}\npixel_um: 0.5\n"
        "workers: {local: 0, listen: 'tcp://127.0.0.1:0', keys: keys/scanner.key}\n"
    )
    scan = start("scan", tmp_path / "scan.yaml", "--lab", lab.folder, stdout=PIPE, stderr=PIPE, encoding="utf-8")
    address = next(line for line in scan.stderr if "--connect" in line).split("--connect ")[1].split("`")[0]
    worker = start("worker", "--connect", address, "--keys", tmp_path / "keys" / "worker.key", "--device", "cpu")
    try:
        summary, _ = scan.communicate()
    finally:
        worker.kill()
        worker.wait()
    assert "G1 (graphene): 1 flake, 1 of 1 tiles" in summary
    assert lab.flakes()[0].area_um2 == pytest.approx(80 * 100 * 0.5**2, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give a config or a folder"),
        (["--pause", "--stop"], "give a config or a folder"),
        (["--status"], "has no scan"),
        (["--resume"], "no unfinished scan"),
        (["."], "needs a material"),
        (["nowhere", "--material", "hbn"], "nowhere is not one"),
        (["missing.yaml"], "cannot read missing.yaml"),
    ],
)
def test_scan_says_what_is_wrong_with_its_arguments(lab, arguments, complaint):
    with pytest.raises(FlakescopeError, match=complaint):
        CliRunner().invoke(app, ["scan", *arguments, "--lab", str(lab.folder)], catch_exceptions=False)
    assert lab.scans.all() == []
