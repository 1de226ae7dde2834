import io
import re
import zipfile

import numpy as np
import pytest
import shapely

from flakescope.app.scan import control, run
from flakescope.app.web.pages import STATIC
from flakescope.core.geometry import Affine
from flakescope.core.pictures import decode_picture, encode_picture
from flakescope.db.filters import Filter
from tests.db.labs import begin, raster, square
from tests.scan import small
from tests.stacking.conftest import SUBSTRATE
from tests.web.serving import eventually, served


def rgb_of(response):
    return decode_picture(response.content, "the answer")


def test_filters_are_those_of_the_command_line(api, lab):
    asked = {"material": "Graphene", "layers": "1-3", "fits_um": "10x10", "state": ["available", "used"], "sort": "id"}
    expected = [flake.id for flake in lab.flakes(**asked)]
    assert len(expected) == 3
    assert [flake["id"] for flake in api.get("flakes", params=asked).json()] == expected
    assert api.get("flakes/count", params=asked).json() == 3
    assert api.get("export/csv", params=asked).text.count("\n") == 4


def test_every_filter_is_documented_and_has_a_field_in_the_page(api):
    documented = api.get("openapi.json").json()["paths"]["/api/flakes"]["get"]["parameters"]
    assert {parameter["name"] for parameter in documented} == set(Filter.model_fields)
    form = (STATIC / "js/flakes/filters.js").read_text(encoding="utf-8")
    named = set(re.findall(r'"(\w+)"', form))
    named |= {f"{end}_{name}" for name in re.findall(r'span\(".*", "(\w+)"', form) for end in ("min", "max")}
    assert set(Filter.model_fields) - named == {"sort", "limit", "offset"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("flakes?layer=1", "did you mean 'layers'"),
        ("flakes?layers=4-1", "backwards"),
        ("flakes?limit=5000", "at most 1000"),
        ("flakes?scan=99999999999999999999", "too large"),
        ("flakes/99999999999999999999", "less than"),
        ("export/dxf", "one chip"),
    ],
)
def test_refusals_name_the_cause(api, path, cause):
    answer = api.get(path)
    assert answer.status_code in (400, 422)
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize(
    "path", ["flakes/999", "flakes?chip=999", "tiles/999/scribbles", "stacks/999", "scans/999", "overviews/999"]
)
def test_what_the_lab_does_not_have_is_not_found(api, path):
    answer = api.get(path)
    assert answer.status_code == 404
    assert "999" in answer.json()["detail"]


def test_a_picture_shows_the_flake_where_its_bounds_say(api, ids):
    flake = api.get(f"flakes/{ids.channel}").json()
    for picture in (flake["picture"], api.get("flakes", params={"id": ids.channel}).json()[0]["thumbnail"]):
        rgb, (left, top, right, _) = rgb_of(api.get(picture["url"].removeprefix("/api/"))), picture["bounds_um"]
        pixel_um = (right - left) / rgb.shape[1]
        outline = shapely.Polygon(flake["terraces"][0]["outline_um"][0])
        x, y, *_ = np.round((np.array(outline.bounds[:2]) - (left, top)) / pixel_um).astype(int)
        assert rgb[y + 2, x + 2, 1] > 180 > rgb[y - 2, x - 2, 1]


def test_entries_reach_the_database(api, lab, ids):
    path = f"flakes/{ids.lid}"
    api.patch(path, json={"decision": "reject", "stars": 2, "notes": "<b>", "add_tags": ["gate"]})
    assert lab.flake(ids.lid).state == "rejected"
    api.patch(path, json={"decision": None})
    api.post(f"{path}/measurements", json={"afm_nm": 21.5})
    flake = lab.flake(ids.lid)
    assert (flake.state, flake.stars, flake.notes, flake.tags, flake.afm_nm) == ("available", 2, "<b>", ["gate"], 21.5)
    assert api.delete(f"{path}/measurements").json()["afm_nm"] is None


def test_the_second_to_reserve_is_told_who_has_the_flake(api, ids):
    assert api.patch(f"flakes/{ids.lid}?person=Ana", json={"state": "reserved"}).json()["reserved_by"] == "Ana"
    for state in ("reserved", "available"):
        assert "reserved by Ana" in api.patch(f"flakes/{ids.lid}?person=Bo", json={"state": state}).json()["detail"]


def test_a_flake_is_located_from_landmarks(api, lab, ids):
    to_stage = Affine.similarity(1, 70, (500, -200), mirrored=True)
    marks = [mark for mark in api.get(f"flakes/{ids.channel}/landmarks").json() if mark["kind"] == "corner"]
    read = [(mark["name"], to_stage((mark["x_um"], mark["y_um"])).tolist()) for mark in marks]
    flake = lab.flake(ids.channel)
    [fix] = api.post(f"flakes/{ids.channel}/locate", json={"at": dict(read)}).json()
    assert fix["stage_um"] == pytest.approx(to_stage((flake.x_um, flake.y_um)), abs=0.1)
    both = api.post(f"flakes/{ids.channel}/locate", json={"at": dict(read[:2])}).json()
    assert [fix["mirrored"] for fix in both] == [False, True]


def test_coverage_shows_the_tile_that_is_missing(api, lab):
    ingest = begin(lab, "a/b?", outline=shapely.box(0, 0, 600, 450))
    for shot, analysis in raster([square(20, 20)], overlap=0):
        ingest.gap(shot, "blurred") if shot.number == 4 else ingest.add(shot, analysis)
    scan = api.get("chips/map", params={"chip": "a/b?"}).json()["scan"]
    [[hole]] = api.get(f"scans/{scan}/coverage", params={"chip": "a/b?"}).json()["uncovered_um"]
    assert shapely.Polygon(hole).equals(shapely.box(200, 150, 400, 300))


def test_an_upload_becomes_a_tile_with_the_models_guess(api):
    rgb = np.full((300, 400, 3), SUBSTRATE, np.uint16) * 256
    tile = api.post("uploads?material=graphene&name=C:%5Cme%5Cdeep.tif", content=encode_picture(rgb, ".tif")).json()
    assert tile["settings"]["name"] == "deep.tif"
    shown = rgb_of(api.get(f"tiles/{tile['id']}/picture?max_px=100"))
    assert shown.shape == (75, 100, 3)
    assert shown[5, 5] == pytest.approx(SUBSTRATE, abs=3)
    assert api.get(f"tiles/{tile['id']}/guess").json() == []


def test_uploads_that_are_no_pictures_or_too_large_are_refused(api, monkeypatch):
    assert "is broken" in api.post("uploads?material=hbn", content=b"<svg/>").json()["detail"]
    monkeypatch.setattr("flakescope.db.labels.MAX_UPLOAD_PIXELS", 1_000_000)
    content = encode_picture(np.zeros((1001, 1000, 3), np.uint8), ".png")
    assert "limit of 1 megapixels" in api.post("uploads?material=hbn", content=content).json()["detail"]


def test_a_stack_from_recipe_to_built(api, lab):
    recipe = next(each["recipe"] for each in api.get("recipes").json() if "encapsulated" in each["recipe"]["name"])
    assert api.put("recipes", json=recipe | {"name": "mine"}).json()["buildable"]
    layers = api.post("plans", json={"recipe": recipe}).json()["plans"][0]["layers"]
    slipped = [layers[0] | {"shift_um": [1e4, 0]}, *layers[1:]]
    assert "nothing was reserved" in api.post("stacks", json={"recipe": recipe, "layers": slipped, "name": "a"}).text
    stack = api.post("stacks?person=Ana", json={"recipe": recipe, "layers": layers, "name": 'a/"b"'}).json()
    assert api.get("stacks").json() == [stack]
    assert api.post("plans/sheet.pdf", json={"recipe": recipe, "layers": layers}).content.startswith(b"%PDF")
    assert "belongs to Ana" in api.delete(f"stacks/{stack['id']}?person=Bo").text
    bundle = api.get(f"stacks/{stack['id']}/stack.zip")
    assert bundle.headers["Content-Disposition"].endswith("''a%2F%22b%22.zip")
    assert zipfile.ZipFile(io.BytesIO(bundle.content)).namelist()
    api.post(f"stacks/{stack['id']}/built?person=ana")
    assert {flake.state for flake in lab.flakes(id=stack["flakes"])} == {"used"}


def test_a_scan_from_the_page_keeps_the_notices_of_the_rigs_last_scan(lab, api, monkeypatch):
    monkeypatch.setattr("flakescope.app.scan.run.run_in_background", lambda *_: None)
    url = "json://user:secret@127.0.0.1:9"
    config = small.config(lab, notify=[url])
    run.begin(lab, config)
    answer = api.post("scans", json={"rig": str(config.rig), "chips": [{"material": "hbn"}]})
    assert control.notice_urls(lab, answer.json()["scan"]) == [url]
    assert "secret" not in answer.text


def test_a_scan_outlives_the_server_that_stopped_and_resumed_it(lab, worker, api):
    chip = {"material": "graphene", "oxide_nm": 90, "outline_um": [[-200, -150], [200, 150]]}
    with served(lab) as (first, _):
        [rig] = first.get("rigs").json()
        scan = first.post("scans", json={"rig": rig["file"], "chips": [chip]}).json()["scan"]
        first.post(f"scans/{scan}/stop")
        eventually(lambda: not control.is_alive(lab, scan))
        assert first.get(f"scans/{scan}").json()["state"] == "interrupted"
        assert first.post(f"scans/{scan}/resume").json()["state"] == "running"
    worker()
    eventually(lambda: not control.is_alive(lab, scan))
    report = control.report_of(lab, scan)
    assert (report.state, report.chips[0].coverage) == ("finished", pytest.approx(1))
    best = api.get(f"scans/{scan}/best").json()[0]
    assert api.post(f"flakes/{best['id']}/drive", json={"rig": rig["file"]}).json() is True
    ladder = api.get("chips/ladder", params={"chip": best["chip"]}).json()
    assert ladder["oxide_nm"] == pytest.approx(90, abs=25)
    assert best["id"] in [terrace["flake"] for terrace in ladder["terraces"]]
