"""Setting up the generator for a user, and writing its pictures as a data set."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import refuse_filled, write_atomically
from flakescope.core.masks import Window
from flakescope.core.pictures import pictures_in, read_picture, write_picture
from flakescope.core.terrace import Search
from flakescope.optics.materials import load_material
from flakescope.training.synth import Generator, Sample
from flakescope.vision.coco import CocoWriter

Report = Callable[[str], None]
MOST_MINED_PICTURES = 500


def generator_for(
    material: str | None, oxide_nm: float | None, pixel_um: float | None, mined: Sequence[Path], report: Report
) -> Generator:
    """`mined` are unlabelled pictures, or folders of them; a lab's folder gives its stored tiles."""
    Search.check({"material": load_material(material or "graphene").name, "oxide_nm": oxide_nm, "pixel_um": pixel_um})
    generator = Generator(materials=(material,) if material else (), oxide_nm=oxide_nm, pixel_um=pixel_um)
    if not mined:
        return generator
    from flakescope.training.synth.mining import mine

    files = pictures_in(mined)
    found = mine(_readable(files[:: len(files) // MOST_MINED_PICTURES + 1], report))
    if not (found.shapes or found.backgrounds):
        raise FlakescopeError(f"nothing could be mined from {', '.join(map(str, mined))}: are there pictures of chips?")
    report(f"Mined {len(found.shapes)} shapes and {len(found.backgrounds)} backgrounds")
    return replace(generator, shapes=found.shapes, backgrounds=found.backgrounds)


def _readable(files: Iterable[Path], report: Report) -> Iterator[np.ndarray]:
    for file in files:
        try:
            yield read_picture(file)
        except FlakescopeError as error:
            report(f"Skipped: {error}")


def write_data_set(generator: Generator, count: int, seed: int, out: Path) -> int:
    """images/, instances/, layers/ and labels.json. Returns the number of labelled terraces."""
    refuse_filled(out)
    material = generator.materials[0] if generator.materials else None
    coco = CocoWriter({"material": material, "oxide_nm": generator.oxide_nm, "pixel_um": generator.pixel_um})
    for number in range(count):
        sample, name = generator.sample(seed * 2**32 + number), f"{number:05}.png"
        write_picture(out / "images" / name, sample.rgb)
        write_picture(out / "instances" / f"{number:05}-instances.png", sample.instances.astype(np.uint16))
        write_picture(out / "layers" / f"{number:05}-layers.png", sample.layers)
        coco.add_image(name, sample.rgb.shape)
        _add_labels(coco, sample)
    write_atomically(out / "labels.json", json.dumps(coco.document).encode())
    return len(coco.annotations)


def _add_labels(coco: CocoWriter, sample: Sample) -> None:
    """Terraces within the material's usual range; bulk is in the masks only."""
    for number, (rows, columns) in enumerate(ndimage.find_objects(sample.instances), 1):
        mask = sample.instances[rows, columns] == number
        nm = float(np.median(sample.layers[rows, columns][mask])) * sample.material.layer_nm
        if nm <= sample.material.usual_nm[1]:
            window = Window(columns.start, rows.start, columns.stop, rows.stop)
            layers = sample.material.layers_in(nm)
            coco.add_mask(window, mask, layers=layers, thickness_nm=round(nm, 3), material=sample.material.name)
