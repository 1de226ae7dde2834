import numpy as np
import pytest

from flakescope.core.terrace import Search
from flakescope.optics.materials import load_material
from flakescope.optics.microscope import Microscope
from flakescope.vision.thickness import Ladder

DIM = (0.1, 0.1, 0.1)


def read(material, oxide_nm, contrasts, substrates=None, measured=()):
    ladder = Ladder(Search(material=material, oxide_nm=oxide_nm))
    return ladder.read_chip(contrasts, [1000] * len(contrasts), substrates or [DIM] * len(contrasts), measured)


def ladder_of(material, layers, **rig):
    material = load_material(material)
    return Microscope(**rig).contrast(material, np.multiply(layers, material.layer_nm))


@pytest.mark.parametrize(
    ("material", "stated_nm", "rig"),
    [
        ("graphene", 90, {"oxide_nm": 100, "gamma": 2.2}),
        ("graphene", 285, {"oxide_nm": 275, "lamp_k": 3200}),
        ("graphene", None, {"oxide_nm": 300}),
        ("wse2", 80, {"oxide_nm": 70, "aperture": 0.6}),
    ],
)
def test_a_ladder_is_counted_on_a_rig_that_is_not_the_stated_one(material, stated_nm, rig):
    layers = [3, 1, 2, 4, 1, 6]
    assert [t.layers for t in read(material, stated_nm, ladder_of(material, layers, **rig)).thicknesses] == layers


@pytest.mark.parametrize("red", [1.1, 1.3])
def test_a_channel_in_which_the_substrate_clips_is_left_out(red):
    layers, substrate = [3, 1, 2, 4, 1, 6], np.array([red, 0.7, 0.45])
    seen = np.minimum((1 + ladder_of("graphene", layers, oxide_nm=285)) * substrate, 1) / np.minimum(substrate, 1) - 1
    reading = read("graphene", 285, seen, [(1, 0.7, 0.45)] * len(layers))
    assert [thickness and thickness.layers for thickness in reading.thicknesses] == layers


def test_a_single_rung_keeps_both_readings_open():
    # Through a tone curve, a bilayer looks like a linear camera's monolayer.
    (thickness,) = read("graphene", 90, ladder_of("graphene", [2], gamma=2.2)).thicknesses
    assert thickness.low_nm < 0.335 and thickness.high_nm > 0.67


def test_a_colour_that_fits_no_thickness_is_unknown():
    reading = read("graphene", 90, [*ladder_of("graphene", [1, 2, 3]), (-0.3, -0.05, -0.3)])
    assert [t and t.layers for t in reading.thicknesses] == [1, 2, 3, None]


def test_repeating_colours_give_a_rival():
    thicknesses = read("hbn", 90, ladder_of("hbn", range(60, 200, 20)), [(0.3, 0.3, 0.3)] * 7).thicknesses
    assert any(t and t.rival_nm and not t.low_nm <= t.rival_nm <= t.high_nm for t in thicknesses)


def test_afm_values_correct_a_biased_rig():
    colours = ladder_of("hbn", [30, 60, 90], film_scale=1.25)
    measured = [(colours[0], 10.0), (colours[2], 30.0)]
    assert read("hbn", 90, colours[1:2]).thicknesses[0].nm != pytest.approx(20, rel=0.1)
    assert read("hbn", 90, colours[1:2], measured=measured).thicknesses[0].nm == pytest.approx(20, rel=0.06)


def test_pictures_lit_differently_are_fitted_apart():
    layers = [1, 2, 3, 4]
    contrasts = [*ladder_of("graphene", layers), *ladder_of("graphene", layers, gamma=2.2)]
    reading = read("graphene", 90, contrasts, [(0.5, 0.45, 0.6)] * 4 + [(0.7, 0.7, 0.7)] * 4)
    assert [t.layers for t in reading.thicknesses] == layers * 2


def test_the_oxide_is_recovered():
    assert read("mos2", 285, ladder_of("mos2", range(1, 9), oxide_nm=270)).oxide_nm == pytest.approx(270, abs=7)


def test_films_of_nearly_the_right_hue_do_not_shift_the_counts():
    layers = [1, 2, 3, 4] * 3
    flakes = ladder_of("graphene", layers, oxide_nm=93)
    reading = read("graphene", 90, [*flakes, *flakes[:8] * (1, 0.8, 1.5), *flakes[:8] * (1.3, 1, 0.6)])
    assert [t.layers for t in reading.thicknesses[:12]] == layers


@pytest.mark.parametrize("layers", [2, 3, 5])
def test_a_lone_rung_behind_a_tone_curve_keeps_its_true_count_in_the_interval(layers):
    mos2 = load_material("mos2")
    contrast = Microscope(oxide_nm=288, gamma=2.2, flare=0.03).contrast(mos2, [layers * mos2.layer_nm])
    [thickness] = read("mos2", 285, contrast.tolist()).thicknesses
    assert thickness.low_nm <= layers * mos2.layer_nm <= thickness.high_nm
