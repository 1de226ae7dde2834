import pytest

from flakescope.app.scan.config import ChipFacts, HolderChip, load_config
from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import STARTER_CONFIGS
from flakescope.scanner.sim.settings import Simulation


def test_the_starter_config_lists_the_chips_of_the_starter_rig():
    config = load_config(STARTER_CONFIGS / "scan.yaml")
    config.check_ahead()
    assert config.rig == (STARTER_CONFIGS / "rig.yaml").resolve()
    on_holder = Simulation.load(STARTER_CONFIGS / "simulation.yaml").chips
    assert [chip.material for chip in config.chips] == [chip.material for chip in on_holder]


def test_backslashes_and_emptied_sections_do_no_harm(tmp_path):
    (tmp_path / "scan.yaml").write_text("rig: rigs\\left.yaml\nevery_chip:\n  # owner: me\nchips:\n")
    config = load_config(tmp_path / "scan.yaml")
    assert (config.rig, config.chips) == (tmp_path.resolve() / "rigs" / "left.yaml", ())


def test_a_chip_inherits_a_range_only_with_its_material():
    common = ChipFacts(material="graphene", layers="1-3", oxide_nm=285, owner="me")
    assert HolderChip().filled_from(common).layers == (1, 3)
    assert HolderChip(thickness_nm="3-8").filled_from(common).layers is None
    other = HolderChip(material="hbn").filled_from(common)
    assert (other.layers, other.oxide_nm, other.owner) == (None, 285, "me")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("chips: [{material: hbn, oxide: 90}]", "unknown key 'oxide', did you mean 'oxide_nm'"),
        ("chips: [{material: grafene}]", "did you mean 'graphene'"),
        ("chips: [{label: A}]", "needs a material"),
        ("chips: [{label: A}, {label: a}]", "two chips have the label"),
        ("chips: [{number: 1}, {}]", "give every chip a number"),
        ("chips: [{outline_um: [[0, 0], [9, 9], [9, 0], [0, 9]]}]", "without crossing"),
        ("chips: [{outline_um: [[0, 0], [9, 0]]}]", "round an area"),
        ("workers: {listen: 'tcp://0.0.0.0:7407'}", "needs keys"),
        ("notify: [nonsense]", "Apprise does not understand"),
        ("every_chip: {exfoliated_on: 3/4/2026}", "year-month-day"),
        ('workers: {keys: "D:\\temp\\new"}', "Windows paths"),
        ("micro_manager_config: a.cfg", "describes a rig"),
    ],
)
def test_faults_are_named_before_anything_moves(tmp_path, text, complaint):
    (tmp_path / "scan.yaml").write_text(f"rig: rig.yaml\n{text}")
    with pytest.raises(FlakescopeError, match=complaint):
        load_config(tmp_path / "scan.yaml").check_ahead()
