import re
import sys

import pytest
from fastapi.testclient import TestClient

from flakescope.app.web.guard import MAX_BODY_BYTES
from flakescope.app.web.login import WRONG_PER_MINUTE, password_for
from flakescope.app.web.server import create_app
from flakescope.core.errors import FlakescopeError
from tests.web.serving import served

PASSWORD = "a long µ password"


@pytest.fixture
def locked(lab):
    with TestClient(create_app(lab, password=PASSWORD), base_url="http://lab.example/api/") as client:
        yield client


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8407", "127.0.0.1:1", "[::1]:8407"])
def test_loopback_names_are_answered(api, host):
    assert api.get("flakes", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "a@localhost", ""]
)
def test_other_names_are_refused(api, host):
    assert api.get("flakes", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_change_nothing(api, lab, ids, headers):
    assert api.patch(f"flakes/{ids.lid}", json={"stars": 5}, headers=headers).status_code == 403
    assert api.post("overviews", json={"rig": "rig.yaml"}, headers=headers).status_code == 403
    assert lab.flake(ids.lid).stars == 0


def test_other_sites_may_link_to_a_page_but_not_frame_it(api):
    page = api.get("http://localhost/flakes/1", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_every_route_needs_the_login(locked):
    routes = locked.app.openapi()["paths"] | {"/api/openapi.json": ["get"]}
    assert len(routes) > 40
    for path, methods in routes.items():
        for method in methods if path != "/api/login" else ():
            assert locked.request(method, re.sub("{.*?}", "1", path.removeprefix("/api/"))).status_code == 401, path
    assert locked.get("http://lab.example/flakes", follow_redirects=False).headers["Location"] == "/login"


def test_a_session_lasts_from_login_to_logout(locked):
    assert locked.post("login", json={"password": "wrong"}).status_code == 401
    assert "HttpOnly" in locked.post("login", json={"password": PASSWORD}).headers["Set-Cookie"]
    assert locked.get("flakes").status_code == 200
    assert locked.post("logout", headers={"Origin": "http://other.example"}).status_code == 403
    assert locked.post("logout").status_code == 204
    assert locked.get("flakes").status_code == 401


def test_programs_send_the_password_and_cannot_keep_guessing(locked, monkeypatch):
    monkeypatch.setattr("flakescope.app.web.login.monotonic", lambda: 0)

    def status(password):
        return locked.get("lab", headers={"Authorization": f"Bearer {password}"}).status_code

    assert {status(f"guess {n}") for n in range(WRONG_PER_MINUTE)} == {401}
    assert status("another") == locked.post("login", json={"password": PASSWORD}).status_code == 429
    monkeypatch.setattr("flakescope.app.web.login.monotonic", lambda: 61)
    assert status("another") == 401


def test_only_loopback_goes_without_a_password():
    said = []
    assert password_for("127.0.0.1", None, said.append) is password_for("localhost", "", said.append) is None
    assert password_for("0.0.0.0", None, said.append) in said[0]
    assert password_for("", None, said.append) in said[1]
    assert password_for("127.0.0.1", PASSWORD, said.append) == PASSWORD
    with pytest.raises(FlakescopeError, match="12 characters"):
        password_for("0.0.0.0", "short", said.append)


@pytest.mark.parametrize(
    "path", ["..%2Flab.sqlite", "..%2F..%2Foutside.jpg", "..%5C..%5Coutside.jpg", "link.jpg", "a%00.jpg"]
)
def test_nothing_but_the_labs_pictures_is_served(api, lab, path):
    (outside := lab.folder.parent / "outside.jpg").write_bytes(b"not the lab's")
    if path == "link.jpg":
        if sys.platform == "win32":
            pytest.skip("making links needs a privilege")
        (lab.folder / "pictures" / path).symlink_to(outside)
    assert api.get(f"pictures/{path}").status_code in (400, 404)


def test_requests_cannot_name_files(api, lab):
    (file := lab.folder.parent / "own.yaml").write_text("layer_nm: 1", encoding="utf-8")
    assert "choose the rig" in api.post("overviews", json={"rig": str(file)}).json()["detail"]
    assert "choose the material" in api.post("uploads", params={"material": str(file)}, content=b"x").json()["detail"]


def test_large_and_endless_bodies_are_refused(api):
    assert api.post("plans", content=bytes(MAX_BODY_BYTES + 1)).status_code == 413
    assert api.post("uploads?material=hbn", content=iter([b"more"])).status_code == 411
    too_large = api.post("uploads?material=hbn", headers={"Content-Length": str(10**9)})
    assert (too_large.status_code, too_large.json()["detail"][-6:]) == (413, "100 MB")


def test_serve_says_where_it_is_and_takes_its_password_from_the_environment(lab, monkeypatch):
    monkeypatch.setenv("FLAKESCOPE_PASSWORD", password := "twelve or more")
    with served(lab) as (client, _):
        assert client.get("flakes/count").status_code == 401
        assert client.get("flakes/count", headers={"Authorization": f"Bearer {password}"}).json() == 9
