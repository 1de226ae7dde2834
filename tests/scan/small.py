"""A holder that takes a second or two to scan."""

import numpy as np

from flakescope.scanner.sim.settings import INSTANT, Camera, SimChip, Simulation
from flakescope.stream.access import ANY_LOCAL_PORT
from tests.scan.holders import holder, outlines_on_stage, overlaps

IN_A_THREAD = {"local": 0, "listen": ANY_LOCAL_PORT}
GRAPHENE = SimChip(size_um=(850, 640), flakes_per_mm2=45, dirt_per_mm2=60)
HBN = SimChip(material="hbn", centre_um=(1500, 0), size_um=(650, 480), flakes_per_mm2=25, dirt_per_mm2=60)


def simulation(**changes):
    return Simulation(**{"chips": [GRAPHENE], "camera": Camera(width=640, height=480), "mechanics": INSTANT} | changes)


def config(lab, sim=None, **settings):
    return holder(lab, sim or simulation(), **{"workers": IN_A_THREAD} | settings)


def assert_same_flakes(these, those):
    """Camera noise differs from run to run, so a speck or a flake's smallest terrace may come and go."""
    for one, other in ((these, those), (those, these)):
        clear = [outline for outline in one if outline.area > 50]
        assert len(clear) > 5
        shares = overlaps(clear, other)
        assert np.median(shares) > 0.95
        assert all(share > 0.7 or (1 - share) * each.area < 60 for each, share in zip(clear, shares, strict=True))
        assert all(sum(outline.intersects(each) for each in other) == 1 for outline in clear)


def flakes_in(lab):
    return list(outlines_on_stage(lab).values())
