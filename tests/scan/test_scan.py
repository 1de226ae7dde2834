import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from flakescope.app.scan import control
from flakescope.app.scan.config import HolderChip, ReanalysisConfig
from flakescope.app.scan.overview import Overview
from flakescope.app.scan.run import begin
from flakescope.app.scan.wafer import usual_colour
from flakescope.core.model import Card, Model, save_part
from flakescope.scanner.sim.settings import Fault
from flakescope.scanner.sim.truth import true_outlines
from tests.scan import small
from tests.scan.holders import SMALLEST_UM2, outlines_on_stage, overlaps, score


def test_a_holder_is_scanned_from_overview_to_close_ups(lab, perform):
    simulation = small.simulation(chips=[small.GRAPHENE, small.HBN])
    report = perform(begin(lab, small.config(lab, simulation, outlined=False, revisit={"count": 2})))

    assert (report.state, report.warnings) == ("finished", [])
    assert [(chip.material, chip.done, chip.coverage) for chip in report.chips] == [
        (material, chip.tiles, 1) for material, chip in zip(("graphene", "hbn"), report.chips, strict=True)
    ]
    result = score(lab, simulation)
    assert result.found >= 0.85 * (result.found + len(result.missed)) > 10
    assert not result.doubled
    assert np.median(result.position_errors_um) < 2
    assert np.median(result.area_errors) < 0.05
    assert report.flakes == lab.count()
    assert {lab.flake(flake).material for flake in report.revisited} == {"graphene", "hbn"}
    assert all(lab.closeups.of(flake)[0].verified for flake in report.revisited)
    for picture in (report.overview, report.contact_sheet, *(chip.map for chip in report.chips)):
        assert lab.pictures.read(picture).std() > 10
    assert {tile.model for tile in lab.tiles.all()} == {lab.model.hash}
    assert control.report_of(lab, report.scan).chips == report.chips


def test_an_overview_can_be_taken_first_and_chips_chosen_from_it(lab, perform):
    simulation = small.simulation(chips=[small.GRAPHENE, small.HBN])
    config = small.config(lab, simulation, outlined=False)
    looked = perform(begin(lab, config.overview_only()))
    for chip, outline in zip(true_outlines(simulation), Overview.of(lab, looked.scan).outlines_um, strict=True):
        assert chip.buffer(30, join_style="mitre").contains(outline)
        assert outline.contains(chip)  # A little too large on purpose, so that no rim is lost.
    assert lab.chips.all() == []

    config = config.model_copy(update={"overview": looked.scan, "chips": (HolderChip(material="hbn"),)})
    refused = perform(begin(lab, config))
    assert refused.state == "failed"
    assert "lists 1 chips and the overview shows 2" in refused.reason

    report = perform(begin(lab, config.model_copy(update={"chips": (HolderChip(material="hbn", number=2),)})))
    assert "overview" not in report.seconds
    assert [chip.label for chip in report.chips] == [f"hbn-{report.scan}-1"]
    assert all(true_outlines(simulation)[1].contains(flake) for flake in small.flakes_in(lab))
    assert report.flakes > 2


def test_workers_are_told_the_substrate_only_when_most_tiles_agree_on_it():
    wafer, flake, other = (0.5, 0.4, 0.6), (0.3, 0.3, 0.5), (0.8, 0.8, 0.8)
    assert usual_colour([wafer] * 7 + [flake] * 3) == wafer
    assert usual_colour([wafer, flake, other] * 3) is None
    assert usual_colour([flake]) is None


def test_tiles_that_were_judged_before_the_wafers_colour_was_known_are_redone(lab, perform):
    def spoil(analyse):
        def misled(pictures, substrates, *others):
            taken_for_substrate = [substrate or (0.9, 0.1, 0.1) for substrate in substrates]
            analyses = zip(analyse(pictures, substrates, *others), taken_for_substrate, strict=True)
            told.extend(substrates)
            return [analysis.model_copy(update={"substrate_rgb": colour}) for analysis, colour in analyses]

        return misled

    told = []
    [chip] = perform(begin(lab, small.config(lab)), spoil=spoil).chips
    assert len(told) == chip.tiles + told.count(None) > chip.tiles == chip.done
    assert all(tile.substrate_rgb[0] < 0.5 for tile in lab.tiles.all())


def test_an_uncalibrated_rig_refuses_and_leaves_no_chip(lab, perform):
    report = perform(begin(lab, small.config(lab, calibrated=False)))
    assert report.state == "failed"
    assert "flakescope calibrate" in report.reason
    assert lab.chips.all() == []


def test_failed_tiles_and_gaps_are_counted_against_coverage_and_tried_again(lab, perform):
    cursed = []

    def spoil(analyse):
        def spoilt(pictures, *more):
            cursed.append(pictures[0].copy())
            if any(np.array_equal(rgb, cursed[0]) for rgb in pictures):
                raise MemoryError("too much")
            return analyse(pictures, *more)

        return spoilt

    simulation = small.simulation(faults=[Fault(kind="garbage", count=3, near_um=(332, 249))])
    report = perform(begin(lab, small.config(lab, simulation)), spoil=spoil)
    [chip] = report.chips
    assert (report.reason, chip.failed, chip.done + chip.gaps) == ("", 1, chip.tiles - 1)
    assert chip.gaps >= 1
    assert 0.5 < chip.coverage < 0.95
    assert "MemoryError: too much" in report.summary()
    assert "garbage" in report.summary()

    small.config(lab)  # The camera is mended.
    [chip] = perform(report.scan).chips
    assert (chip.done, chip.failed, chip.gaps, chip.coverage) == (chip.tiles, 0, 0, 1)
    assert control.report_of(lab, report.scan).warnings == []


def test_a_scan_whose_every_tile_fails_stops(lab, perform, every_tile):
    def broken(*_):
        raise RuntimeError("CUDA error")

    report = perform(begin(lab, small.config(lab)), spoil=lambda analyse: broken)
    assert report.state == "failed"
    assert "in a row failed: RuntimeError: CUDA error" in report.reason


def test_no_flakes_where_the_lab_usually_has_many_is_an_alarm(lab, perform):
    perform(begin(lab, small.config(lab)))
    bare = small.simulation(chips=[small.GRAPHENE.model_copy(update={"flakes_per_mm2": 0})])
    report = perform(begin(lab, small.config(lab, bare, chip={"label": "bare"})))
    assert lab.count(chip="bare", min_area_um2=SMALLEST_UM2) == 0
    assert "bare: no flake of 100 µm², where about" in report.warnings[0]


def test_reanalysis_keeps_ids_and_entries_and_does_only_what_is_due(lab, perform, tmp_path):
    perform(begin(lab, small.config(lab)))
    before, starred = outlines_on_stage(lab), lab.flakes()[0].id
    lab.inventory.edit(starred, stars=5, notes="mine")
    config = ReanalysisConfig(workers=small.IN_A_THREAD)
    assert "No stored tile is waiting" in perform(begin(lab, config)).summary()

    newer = save_part(tmp_path / "newer", "extra", {"x": np.zeros(1)}, Card(), base=Model())
    lost = lab.tiles.all()[3]
    lab.pictures.file(lost.picture).unlink()
    report = perform(begin(lab, config, newer))
    assert (report.reason, report.chips[0].failed) == ("", 1)
    assert [tile.id for tile in lab.tiles.all() if tile.model != newer.hash] == [lost.id]
    after = outlines_on_stage(lab)
    shares = [overlaps([outline], [after[flake]])[0] for flake, outline in before.items() if outline.area > 50]
    assert min(shares) > 0.5  # Each id still names its flake; the stored JPEG may move a faint edge.
    assert np.median(shares) > 0.9
    assert (lab.flake(starred).stars, lab.flake(starred).notes) == (5, "mine")


@pytest.fixture
def inbox():
    """An Apprise URL of a server of our own, and the bodies that it is sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"json://user:secret@127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def test_a_notice_tells_of_failure_and_of_success_and_its_url_stays_out_of_the_database(
    lab, perform, inbox, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, bodies = inbox
    scan = begin(lab, small.config(lab, calibrated=False, notify=[url]))
    perform(scan)
    small.config(lab)
    perform(scan)
    assert "scan 1 failed" in bodies[0]
    assert "not calibrated" in bodies[0]
    assert "scan 1 finished" in bodies[1]
    assert "secret" not in lab.scans.get(scan).model_dump_json()
