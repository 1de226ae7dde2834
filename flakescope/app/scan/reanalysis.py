"""Stored tiles through the workers again. Flakes keep their ids, and all that people entered."""

from flakescope.app.lab import Lab
from flakescope.app.scan.chips import finish_chip
from flakescope.app.scan.config import ReanalysisConfig
from flakescope.app.scan.control import stored_report
from flakescope.app.scan.pipeline import Pipeline
from flakescope.app.scan.report import ChipReport
from flakescope.app.scan.session import Session
from flakescope.app.workers import Crew
from flakescope.db.records import Survey, Tile
from flakescope.optics.materials import material_name


def reanalyse(session: Session, config: ReanalysisConfig) -> None:
    settled = {chip.survey for chip in session.report.chips if chip.finished}
    cut_short, work = _cut_short(session.lab), []
    for survey in _latest_surveys(session.lab, config):
        search = survey.search.model_copy(update={"engine": config.engine or survey.search.engine})
        again = config.again or search != survey.search
        survey = survey.model_copy(update={"search": search})
        tiles = session.lab.tiles.all(survey=survey.id, with_picture=True)
        due = [tile for tile in tiles if again or tile.state != "done" or tile.model != session.model.hash]
        if survey.id not in settled and (due or survey.id in cut_short):
            chip = session.enrol(survey, len(due))
            chip.tiles, chip.done = len(due), 0
            work.append((survey, chip, due))
    if not session.report.chips:
        session.report.reason = f"No stored tile is waiting for model {session.model.hash}; --again does them anyway."
    if work:
        with session.crew([survey.search for survey, *_ in work], config.workers) as crew:
            for survey, chip, due in work:
                _reanalyse_chip(session, crew, survey, chip, due)


def _cut_short(lab: Lab) -> set[int]:
    """The surveys whose last reanalysis did not get as far as the thickness fit."""
    reports = (stored_report(scan) for scan in lab.scans.all() if scan.kind == ReanalysisConfig.kind)
    finished = {chip.survey: chip.finished for report in reports for chip in report.chips}
    return {survey for survey in finished if not finished[survey]}


def _latest_surveys(lab: Lab, config: ReanalysisConfig) -> list[Survey]:
    """A chip's flakes are those of its last complete survey. One that is under way belongs to its scan."""
    labels = {lab.chips.get(label).label for label in config.chips}
    return [
        survey
        for survey in lab.scans.surveys(latest=True)
        if survey.finished
        and (not labels or survey.chip in labels)
        and (not config.material or material_name(config.material) == material_name(survey.search.material))
    ]


def _reanalyse_chip(session: Session, crew: Crew, survey: Survey, chip: ChipReport, tiles: list[Tile]) -> None:
    pipeline = Pipeline(session, crew, survey, chip)
    with session.doing("reading", chip.label):
        for tile in tiles:
            pipeline.put_stored(tile, session.lab.tiles.analysis(tile.id).terraces)
    finish_chip(session, pipeline, chip)
