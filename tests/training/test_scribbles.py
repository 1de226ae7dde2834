import numpy as np
import pytest
from PIL import Image

from flakescope.core.errors import FlakescopeError
from flakescope.core.masks import Window
from flakescope.core.pictures import write_picture
from flakescope.core.scribble import Stroke
from flakescope.training.datasets import LabelledPicture
from flakescope.training.scribble_generator import auto_scribbles, auto_strokes, dense_labels
from flakescope.training.scribbles import (
    BACKGROUND,
    FLAKE,
    UNKNOWN,
    Scribbled,
    draw_strokes,
    read_scribble_folder,
    read_scribble_png,
)
from flakescope.training.tacos.crops import Crops
from flakescope.training.tacos.outlines import outline_scribbles
from flakescope.training.tacos.settings import Augmentation, Preset
from flakescope.vision.engine import Region
from tests.training.scribbled import BOXES, SPECK, two_flakes


def line(kind, *points, **more):
    return Stroke(kind=kind, points_px=points, **more)


MARKS = draw_strokes([line("flake", (5, 5), (30, 5)), line("dirt", (20, 20))], (40, 50))


def test_strokes_have_their_width_and_a_point_is_a_dot():
    assert np.flatnonzero(MARKS[:, 15] == FLAKE).tolist() == [4, 5, 6]
    assert MARKS[20, 20] == BACKGROUND


@pytest.mark.parametrize("seed", range(3))
def test_generated_scribbles_are_sparse_true_and_of_every_kind(seed):
    picture = two_flakes(seed)
    scribbled = auto_scribbles(picture, seed)
    assert scribbled.coverage < 0.006
    assert (dense_labels(picture).flat[scribbled.pixels] == scribbled.labels).all()
    assert {s.layers for s in scribbled.strokes if s.kind == "flake"} == {1, 2}
    assert "substrate" in {stroke.kind for stroke in scribbled.strokes}
    assert (scribbled.label_map()[SPECK] == BACKGROUND).any()
    assert list(scribbled.strokes) == auto_strokes(picture, seed)
    assert not scribbled.picture.labels


def test_an_unlabelled_flake_is_not_substrate():
    picture = two_flakes(labelled=(1,), complete=False)
    assert (dense_labels(picture)[BOXES[2]] == UNKNOWN).all()
    assert all((auto_scribbles(picture, seed).label_map()[BOXES[2]] == UNKNOWN).all() for seed in range(5))


def palette(marks):
    image = Image.fromarray(marks).convert("P")
    image.putpalette([0, 0, 200, 200, 0, 0] + [90, 90, 90] * 254)
    return image


@pytest.mark.parametrize(
    "saved",
    [
        Image.fromarray,
        palette,
        lambda marks: Image.fromarray(marks).convert("RGB"),
        lambda marks: Image.fromarray(marks.astype(np.uint16)),
        lambda marks: Image.fromarray(marks.astype(np.uint16) * 257),
        lambda marks: Image.fromarray(np.dstack([marks % 255, (marks != UNKNOWN) * np.uint8(255)])),
    ],
)
def test_pngs_as_editors_save_them(tmp_path, saved):
    saved(MARKS).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_scribble_png(tmp_path / "a.png"), MARKS)


@pytest.mark.parametrize(
    ("name", "marks", "message"),
    [
        ("a.png", MARKS // 2, "values other than"),
        ("a.png", MARKS % 255, "labels 100% of its pixels"),
        ("a.jpg", MARKS, "save scribbles as PNG"),
        ("a.png", MARKS[1:], "not the size of"),
        ("b.png", MARKS, "needs one picture named b"),
    ],
)
def test_bad_scribbles_say_why(tmp_path, name, marks, message):
    write_picture(tmp_path / "a.png", np.zeros((40, 50, 3), np.uint8))
    write_picture(tmp_path / "scribbles" / name, marks)
    with pytest.raises(FlakescopeError, match=message):
        read_scribble_folder(tmp_path, tmp_path / "scribbles")


@pytest.mark.parametrize("crop_px", [56, 518])
def test_every_crop_holds_a_scribble_that_moved_with_its_picture(crop_px):
    strokes = [line("flake", (70, 70), (140, 120)), line("substrate", (50, 50), (150, 50))]
    batch = Crops([Scribbled.from_strokes(two_flakes(), strokes)], Preset(crop_px=crop_px, batch=6))(seed=1)
    red, labels = batch["weak"][:, 0], batch["labels"]
    assert (labels != UNKNOWN).any((1, 2)).all()
    assert red[labels == FLAKE].max() < -0.5 < red[labels == BACKGROUND].min()


def test_colour_jitter_stays_in_the_strong_view():
    scribbled = auto_scribbles(two_flakes())
    before = scribbled.picture.rgb().copy()
    calm, wild = (
        Crops([scribbled], Preset(crop_px=56, augmentation=Augmentation(jitter_chance=chance, hue=0.5)))(seed=0)
        for chance in (0, 1)
    )
    assert not np.allclose(calm["strong"], wild["strong"], atol=0.05)
    for name in ("weak", "colours", "labels"):
        np.testing.assert_array_equal(calm[name], wild[name])
    np.testing.assert_array_equal(scribbled.picture.rgb(), before)


def test_the_low_tree_sees_a_faint_flakes_edge_as_clearly_as_a_monolayers():
    def step(grey):
        rgb = np.full((200, 200, 3), 200, np.uint8)
        rgb[60:140, 60:140] = grey
        strokes = [line("flake", (80, 80), (120, 120)), line("substrate", (50, 50), (150, 50))]
        scribbled = Scribbled.from_strokes(LabelledPicture("a.png", rgb, (200, 200), ()), strokes)
        return np.ptp(Crops([scribbled], Preset(crop_px=112))(seed=0)["colours"])

    assert step(195) == pytest.approx(step(175), rel=0.1)


def test_training_needs_both_classes():
    with pytest.raises(FlakescopeError, match="no substrate or dirt scribble"):
        Crops([Scribbled.from_strokes(two_flakes(), [line("flake", (70, 70))])], Preset())


def test_presets_hold_the_papers_weights():
    graphene, mos2 = Preset.named("graphene"), Preset.named("MoS2")
    assert (graphene.crop_px, graphene.objective.region, mos2.objective.region) == (518, 0.002, 0.0025)
    assert graphene.schedule.learning_rate * graphene.backbone_rate == pytest.approx(5e-6)
    with pytest.raises(FlakescopeError, match="graphene, mos2"):
        Preset.named("grapheen")


def test_only_scribbled_terraces_become_outlines():
    regions = [Region(Window(x, 0, x + 40, 40), np.ones((40, 40), bool), 1, "tacos") for x in range(0, 200, 40)]
    strokes = [
        line("flake", (5, 20), (45, 20), layers=2),  # It strays onto the second terrace.
        line("dirt", (90, 20), (110, 20)),
        line("flake", (130, 10), (150, 10), layers=1),
        line("flake", (130, 30), (150, 30), layers=3),
    ]
    picture = outline_scribbles(Scribbled.from_strokes(two_flakes(), strokes), lambda patches: [regions])
    assert [(label.window.left, label.layers) for label in picture.labels] == [(0, 2), (40, None), (120, None)]
    assert not picture.complete
