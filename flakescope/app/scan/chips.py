"""A chip's entry into a scan, and what follows its last tile."""

from collections.abc import Iterator
from itertools import zip_longest

from flakescope.app.lab import Lab
from flakescope.app.scan.config import NamedChip
from flakescope.app.scan.pictures import draw_chip_map
from flakescope.app.scan.pipeline import Pipeline
from flakescope.app.scan.report import ChipReport, Report
from flakescope.app.scan.session import Session
from flakescope.core.terrace import Search
from flakescope.db.records import Flake, Survey, TileState
from flakescope.optics.materials import material_name
from flakescope.scanner.plan import Plan

TROUBLES: dict[TileState, str] = {"failed": "tiles that could not be analysed", "gap": "tiles with no sound picture"}
SPECK_UM2 = 100
"""Smaller finds do not count as yield here: a chip scanned in the wrong light still has specks of dirt."""
LOW_FLAKES_PER_CM2 = 20
"""Assumed for a material that the lab has not scanned before."""
IMPLAUSIBLE_MISSES = 3
"""Where this many flakes are expected, chance leaves none on one chip in twenty."""


def enter_chip(lab: Lab, chip: NamedChip, search: Search) -> str:
    """Put a chip that has a label into the inventory, unless it is there."""
    facts = chip.model_dump(include={"owner", "box", "slot", "crystal", "exfoliated_on", "notes"}, exclude_none=True)
    return lab.chips.ensure(chip.label or "", material_name(search.material), search.oxide_nm, **facts).label


def finish_chip(session: Session, pipeline: Pipeline, chip: ChipReport) -> None:
    """Fit thicknesses to the whole chip, settle its flakes, and draw its map."""
    with session.doing("analysing", chip.label):
        pipeline.complete()
    with session.doing("finishing", chip.label):
        outcome = pipeline.ingest.finish()
        survey = pipeline.ingest.survey
        if survey.chip != chip.label:
            chip.warnings.append(f"nothing matches the earlier scan of {chip.label}, so this is filed as a new chip.")
            chip.label = survey.chip
        chip.flakes, chip.refound, chip.gone = outcome.flakes, outcome.refound, outcome.gone
        chip.oxide_nm = outcome.oxide_nm
        if survey.outline_um and survey.plan:
            chip.coverage = Plan.model_validate(survey.plan).coverage(pipeline.ingest.done())
        if chip.done:
            chip.map = session.save_figure(f"map-{survey.id}.png", draw_chip_map(session.lab, survey))
        chip.warnings += _warnings(session.lab, survey, chip)
        chip.finished = True
        session.publish()


def _warnings(lab: Lab, survey: Survey, chip: ChipReport) -> Iterator[str]:
    for state, what in TROUBLES.items():
        if tiles := lab.tiles.all(survey=survey.id, state=state):
            first = tiles[0].settings.get("file", f"tile {tiles[0].number}")
            yield f"{what}: {len(tiles):,}. The first is {first}: {tiles[0].error}"
    barren = chip.done and not lab.count(scan=chip.scan, chip=chip.label, min_area_um2=SPECK_UM2)
    if barren and (expected := _expected_flakes(lab, chip)) >= IMPLAUSIBLE_MISSES:
        yield (
            f"no flake of {SPECK_UM2} µm², where about {expected:.0f} would be usual. "
            "Check the material and oxide, the lamp, the white balance and the focus."
        )


def _expected_flakes(lab: Lab, chip: ChipReport) -> float:
    area_cm2 = {each.label: each.scanned_cm2 or 0 for each in lab.chips.all() if each.material == chip.material}
    own_cm2 = area_cm2.pop(chip.label)
    others_cm2, flakes = sum(area_cm2.values()), lab.count(material=chip.material, min_area_um2=SPECK_UM2)
    return own_cm2 * (flakes / others_cm2 if others_cm2 and flakes else LOW_FLAKES_PER_CM2)


def flakes_of(lab: Lab, chip: ChipReport, count: int) -> list[Flake]:
    return lab.flakes(scan=chip.scan, chip=chip.label, limit=count)


def best_flakes(lab: Lab, report: Report, count: int) -> list[Flake]:
    """The largest, from each chip in turn: an hBN flake is not better than a monolayer for being larger."""
    by_chip = [flakes_of(lab, chip, count) for chip in report.chips]
    return [flake for rank in zip_longest(*by_chip) for flake in rank if flake][:count]
