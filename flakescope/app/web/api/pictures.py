"""Stored pictures, in forms that a browser shows."""

from typing import Annotated

import cv2
from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from PIL import Image

from flakescope.app.lab import Lab
from flakescope.app.web.parameters import Id, TheLab
from flakescope.app.web.responses import PAINTERS, jpeg, kept, stamp
from flakescope.core.errors import NotFound
from flakescope.core.pictures import SUFFIXES, to_8_bits
from flakescope.db.pictures import FOLDER
from flakescope.db.records import Tile

router = APIRouter(tags=["pictures"], default_response_class=Response)

Pixels = Annotated[int | None, Query(ge=16, le=4000, description="Shrinks the longer side to this.")]


def tile_url(tile: Tile) -> str | None:
    return tile.picture and f"/api/tiles/{tile.id}/picture?v={stamp(tile.picture, tile.stored_at)}"


@router.get("/tiles/{tile_id}/picture")
def tile_picture(lab: TheLab, tile_id: Id, max_px: Pixels = None, v: str = "") -> Response:
    """As an 8-bit JPEG."""
    if not (tile := lab.tiles.get(tile_id)).picture:
        raise NotFound(f"tile {tile_id} has no stored picture")
    return _shown(lab, tile.picture, max_px, v, tile.bit_depth)


@router.get(f"/{FOLDER}/{{path:path}}")
def stored_picture(lab: TheLab, path: str, max_px: Pixels = None, v: str = "") -> Response:
    """Any picture that another answer names by its path in the lab, as an 8-bit JPEG."""
    return _shown(lab, f"{FOLDER}/{path}", max_px, v)


def _shown(lab: Lab, picture: str, max_px: int | None, v: str, bit_depth: int | None = None) -> Response:
    file = lab.pictures.file(picture)
    home = (lab.folder / FOLDER).resolve()
    if not (file.suffix.lower() in SUFFIXES and file.is_file() and file.resolve().is_relative_to(home)):
        raise NotFound("the lab has no such picture")
    if file.suffix == ".jpg" and not max_px:
        return FileResponse(file, headers=kept(v))
    with PAINTERS:
        with Image.open(file) as header:
            rgb = to_8_bits(lab.pictures.read_small(picture, max_px / max(header.size) if max_px else 1)[0], bit_depth)
        if max_px and (scale := max_px / max(rgb.shape[:2])) < 1:
            size = [max(round(side * scale), 1) for side in rgb.shape[1::-1]]
            rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        return jpeg(rgb, v)
