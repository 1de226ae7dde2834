import numpy as np
import pytest
from shapely import Polygon

from flakescope import Detector, FlakescopeError
from flakescope.optics.crystals import Crystal
from flakescope.vision.contrast import View
from tests.vision.pictures import CRYSTALS, MONOLAYER, SUBSTRATE, best_iou, photograph

SEARCH = {"material": "Graphene", "oxide_nm": 90, "pixel_um": 0.5}


@pytest.fixture(scope="module")
def detector():
    return Detector(**SEARCH, engine="scout")


@pytest.mark.parametrize("engine", ["auto", "scout", "maskterial"])
def test_every_shipped_engine_finds_counts_and_measures_each_terrace(engine):
    terraces = Detector(**SEARCH, engine=engine)(photograph())
    assert sorted(terrace.layers for terrace in terraces) == [1, 2, 3]
    for outline, layers in (terrace for crystal in CRYSTALS for terrace in crystal.terraces()):
        (found,) = (terrace for terrace in terraces if terrace.layers == layers)
        assert best_iou(outline, [found]) > 0.88
        assert found.area_um2 == pytest.approx(outline.area / 4, rel=0.06)
        assert 0 < found.inscribed_diameter_um <= found.short_side_um <= found.long_side_um


def test_auto_passes_the_best_flake_through_maskterial():
    assert any("maskterial" in terrace.engine for terrace in Detector(**SEARCH)(photograph()))


def test_only_the_wanted_layers_are_returned():
    assert [terrace.layers for terrace in Detector(**SEARCH, layers=2, engine="scout")(photograph())] == [2]


def test_an_earlier_terrace_stays_unless_the_scout_rules_it_out(detector):
    [live] = detector.analyse([photograph()])
    on_bare_substrate = live.terraces[0].model_copy(update={"outline_px": Polygon([(2, 2), (22, 2), (22, 22)])})
    strict = Detector(**SEARCH, engine="scout")
    strict.smallest_px = max(terrace.area_px for terrace in live.terraces) * 0.9
    assert len(strict.analyse([photograph()])[0].terraces) < len(live.terraces)
    [again] = strict.analyse([photograph()], earlier=[(*live.terraces, on_bare_substrate)])
    assert again.terraces == live.terraces


def test_thick_hbn_is_read_in_nm():
    picture = photograph([Crystal(MONOLAYER, 75)], "hbn", substrate=(0.2, 0.2, 0.2))
    (terrace,) = Detector("hbn", oxide_nm=90, thickness_nm=(10, 60), engine="scout")(picture)
    assert terrace.thickness.low_nm <= 25 <= terrace.thickness.high_nm
    assert terrace.layers is None and terrace.area_um2 is None


@pytest.mark.parametrize(
    "change",
    [
        lambda rgb: rgb.astype(np.uint16) * 16,
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: np.dstack((rgb, np.full(rgb.shape[:2], 255, np.uint8))),
        lambda rgb: np.asfortranarray(rgb[:-3, :-5]),
    ],
    ids=["12 bits", "16 bits", "alpha", "odd size and strides"],
)
def test_the_form_of_the_array_does_not_matter(detector, change):
    plain, changed = ({t.layers: t.area_px for t in detector(rgb)} for rgb in (photograph(), change(photograph())))
    assert changed == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (17, 23), (400, 560)])
def test_bare_substrate_of_any_size_has_no_terraces(detector, shape):
    assert detector(photograph([], shape=shape)) == []


@pytest.mark.parametrize("value", [0, 255])
def test_a_black_or_white_frame_has_no_terraces(detector, value):
    assert detector(np.full((200, 300, 3), value, np.uint8)) == []


@pytest.mark.parametrize(
    ("picture", "cause"),
    [(photograph()[..., 0], "grey"), (photograph()[..., [0, 0, 0]], "grey"), (photograph() / 255, "float64")],
)
def test_unusable_arrays_name_the_cause(detector, picture, cause):
    with pytest.raises(FlakescopeError, match=cause):
        detector(picture)


def test_the_substrate_survives_vignetting_and_a_flake_over_half_the_picture():
    flake = Crystal(np.array([[50.0, 40], [520, 50], [500, 360], [60, 350]]), 1)
    view, bare = View(photograph([flake], falloff=0.35)), photograph([], falloff=0.35)
    assert np.abs((view.substrate(view.whole) / bare - 1).mean(axis=(0, 2))).max() < 0.01


def test_a_flake_that_fills_a_tile_needs_the_expected_substrate(detector):
    everything = np.array([[-50.0, -50], [700, -50], [700, 500], [-50, 500]])
    picture = photograph([Crystal(everything, 3)], falloff=0)
    (analysis,) = detector.analyse([picture], [SUBSTRATE])
    assert best_iou(Polygon([(0, 0), (560, 0), (560, 400), (0, 400)]), analysis.terraces) > 0.9


def test_a_dimmer_lamp_is_not_a_flake(detector):
    (analysis,) = detector.analyse([photograph([], substrate=np.multiply(SUBSTRATE, 0.85))], [SUBSTRATE])
    assert analysis.terraces == ()


def test_bulk_is_debris_and_no_terrace(detector):
    (analysis,) = detector.analyse([photograph([Crystal(MONOLAYER, 900)])])
    assert not detector.conclude([analysis])[0]
    assert [debris.area for debris in analysis.debris_px] == pytest.approx([Polygon(MONOLAYER).area], rel=0.15)


def test_a_batch_gives_what_each_picture_gives_alone():
    detector, pictures = Detector(**SEARCH), [photograph(), photograph([]), photograph()[::-1]]
    assert detector.analyse(pictures) == [detector.analyse([picture])[0] for picture in pictures]


@pytest.mark.parametrize("expected", [None, SUBSTRATE])
def test_the_chip_is_no_flake_in_a_tile_that_shows_mostly_holder(detector, expected):
    picture = photograph([Crystal(MONOLAYER, 1)])
    picture[:, 230:] //= 8
    picture[220:] //= 8
    (analysis,) = detector.analyse([picture], [expected])
    assert [terrace.area_px for terrace in analysis.terraces] == pytest.approx([Polygon(MONOLAYER).area], rel=0.1)
