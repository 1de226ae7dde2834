"""Where scribbles come from, and the instance masks that they become."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import refuse_filled, write_atomically
from flakescope.core.model import Model
from flakescope.core.pictures import write_picture
from flakescope.optics.materials import load_material
from flakescope.training.datasets import LabelledPicture, read_data_set
from flakescope.training.datasets.drawings import SCRIBBLE_FOLDER
from flakescope.training.scribble_generator import auto_scribbles
from flakescope.training.scribbles import Scribbled, read_scribble_folder
from flakescope.training.tacos.outlines import outline_scribbles
from flakescope.vision.coco import CocoWriter
from flakescope.vision.runtime import choose_device
from flakescope.vision.scout import Scout

AUTO = "auto"


def find_scribbles(
    data: Path | None, scribbles: str | None, lab: Path, material: str | None, seed: int, report: Callable[[str], None]
) -> list[Scribbled]:
    """From `data` if it is given, and else from the lab's database."""
    if data:
        pictures = scribbles_in_folder(data.expanduser(), scribbles, seed)
    elif scribbles or not material:
        raise FlakescopeError("give --data DIR, or --material to use the scribbles stored in the lab")
    else:
        pictures = scribbles_in_lab(lab, material)
    if not pictures:
        raise FlakescopeError(f"there are no scribbles or labels in {data or f'{lab} for {material}'}")
    coverage = sum(picture.coverage for picture in pictures) / len(pictures)
    report(f"{len(pictures)} pictures, with {coverage:.2%} of their pixels scribbled")
    return pictures


def scribbles_in_folder(data: Path, scribbles: str | None, seed: int) -> list[Scribbled]:
    """`scribbles` is a folder of PNGs, or "auto" to draw them on the labels. By default, `data`/scribbles or "auto"."""
    if scribbles == AUTO or (scribbles is None and not (data / SCRIBBLE_FOLDER).is_dir()):
        return [auto_scribbles(picture, seed + n) for n, picture in enumerate(read_data_set(data).pictures)]
    return read_scribble_folder(data, Path(scribbles).expanduser() if scribbles else data / SCRIBBLE_FOLDER)


def scribbles_in_lab(folder: Path, material: str) -> list[Scribbled]:
    """Chips that are held out for judging models are left out."""
    from flakescope.app.lab import Lab

    with Lab(folder) as lab:
        held_out = {chip.label for chip in lab.chips.all() if chip.held_out}
        return [
            Scribbled.from_strokes(lab.pictures.file(labelled.tile.picture), labelled.strokes)
            for labelled in lab.labels.labelled_tiles(load_material(material).name)
            if labelled.strokes and labelled.tile.picture and labelled.tile.chip not in held_out
        ]


def outlined(pictures: Sequence[Scribbled], model: Model, device: str) -> list[LabelledPicture]:
    """Instance masks by the model's TACoS network, or by its scout if it has none."""
    if "tacos" in model.parts:
        from flakescope.vision.tacos import Tacos

        engine: Tacos | Scout = Tacos(model, choose_device(device))
    else:
        engine = Scout(model, choose_device(device))
    return [outline_scribbles(picture, engine) for picture in pictures]


def write_outlines(pictures: Sequence[Scribbled], material: str | None, model: Model, device: str, out: Path) -> int:
    """images/ and labels.json. Returns the number of outlines."""
    refuse_filled(out)
    coco = CocoWriter({"material": material, "complete": False, "source": f"model-labelled by {model.hash}"})
    for number, picture in enumerate(outlined(pictures, model, device), 1):
        name = f"{number:04}-{Path(picture.name).stem}.png"
        write_picture(out / "images" / name, picture.rgb())
        coco.add_image(name, picture.shape)
        for label in picture.labels:
            coco.add_mask(label.window, label.mask, layers=label.layers)
    write_atomically(out / "labels.json", json.dumps(coco.document).encode())
    return len(coco.annotations)
