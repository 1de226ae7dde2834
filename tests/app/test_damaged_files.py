"""Whatever is done to a valid file, its reader gives a result or a FlakescopeError."""

import base64
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image

from flakescope.app.backup import back_up, restore
from flakescope.app.gmm_import import import_scan
from flakescope.app.import_published import import_published
from flakescope.app.lab import Lab
from flakescope.app.model_exchange import export_model, imported
from flakescope.app.nightly.settings import Orders
from flakescope.app.recipes import load_recipe
from flakescope.app.scan.config import FolderConfig, load_config
from flakescope.app.scan.positions import place_sources
from flakescope.core.model import Card, save_part
from flakescope.core.pictures import decode_picture, encode_picture, write_picture
from flakescope.core.settings import STARTER_CONFIGS, read_yaml
from flakescope.optics.materials import DATA, load_material, read_index
from flakescope.scanner.settings import RigSettings
from flakescope.training.datasets import read_data_set
from flakescope.training.scribbles import read_scribble_png
from flakescope.vision.classifiers import load_classifier
from tests.db.test_exchange import write_gmm_flake
from tests.fuzzing import damaged_bytes, damaged_values, survives
from tests.training.test_datasets import BOX, CORNERS, RGB, coco, compressed

SMALL = RGB[:4, :5]


def fuzz_file(file, inputs, read, examples=40):
    def attempt(content):
        file.write_bytes(content)
        read(file)

    survives(inputs, attempt, examples)


def as_json(document):
    return damaged_values(document).map(lambda damaged: json.dumps(damaged).encode())


def written(write, *arguments, **options):
    write(content := io.BytesIO(), *arguments, **options)
    return content.getvalue()


@pytest.fixture
def model(tmp_path):
    return save_part(tmp_path / "model", "scout", {"w": np.zeros(2)}, Card(), None, onnx=b"network")


@pytest.mark.parametrize(
    ("source", "read"),
    [
        (STARTER_CONFIGS / "scan.yaml", lambda file: load_config(file).check_ahead()),
        (STARTER_CONFIGS / "rig.yaml", RigSettings.load),
        (STARTER_CONFIGS / "stacks" / "dual-gated-bilayer.yaml", lambda file: load_recipe(file).order),
        (DATA / "hbn.yaml", lambda file: load_material(str(file))),
    ],
    ids=["scan", "rig", "recipe", "material"],
)
def test_configs(tmp_path, source, read):
    shutil.copy(DATA / "hbn.csv", tmp_path)
    values = damaged_values(read_yaml(source)).map(lambda damaged: yaml.safe_dump(damaged).encode())
    fuzz_file(tmp_path / "a.yaml", values | damaged_bytes(source.read_bytes()), read, 25)


def test_yaml_syntax(tmp_path):
    text = b'minutes: &a !!float 1.5\nsteps: *a\n<<: {heavy: !!bool yes}\ndevice: "\\U00000063pu"\n? [2026-01-02]\n'
    fuzz_file(tmp_path / "a.yaml", damaged_bytes(text), Orders.load)


def test_tables(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").touch()
    table = tmp_path / "a.csv"
    config = FolderConfig(pictures=tmp_path, chip={}, pixel_um=1, positions=table, angle_deg=0)
    fuzz_file(table, damaged_bytes(b'file;x;y\n;mm;mm\n"a";1,5;-2\nb;1e2;0\n'), lambda _: place_sources(config))
    fuzz_file(table, damaged_bytes(b"wl,n,k\n0.4,2.1,0\n0.7,2,0.1\n"), read_index)


@pytest.mark.parametrize(
    "content",
    [
        *(encode_picture(SMALL, suffix) for suffix in (".jpg", ".png", ".bmp", ".tif")),
        written(tifffile.imwrite, np.ones((3, 4, 5), np.uint16), photometric="rgb", planarconfig="separate"),
        written(tifffile.imwrite, np.ones((3, 4, 5), np.uint16), imagej=True, metadata={"axes": "CYX"}),
    ],
    ids=["jpeg", "png", "bmp", "tiff", "planes", "fiji"],
)
def test_pictures(content):
    def read(damaged):
        rgb = decode_picture(damaged, "a", max_pixels=100_000)
        assert rgb.shape[2:] == (3,) and rgb.size and rgb.dtype in (np.uint8, np.uint16)

    survives(damaged_bytes(content), read)


def read_all_labels(path):
    data = read_data_set(path)
    for picture in data.pictures:
        assert picture.rgb().shape[:2] == picture.instances().shape
    assert data.fingerprint


LABELME = {
    "shapes": [
        {"label": "2L", "points": CORNERS[:3]},
        {"label": "a", "shape_type": "circle", "points": CORNERS[:2]},
        {"label": "b", "shape_type": "rectangle", "points": CORNERS[::2]},
        {
            "label": "c",
            "shape_type": "mask",
            "points": [[-5, 3]],
            "mask": base64.b64encode(encode_picture(BOX, ".png")).decode(),
        },
    ],
    "imagePath": "a.png",
    "imageData": None,
    "imageHeight": 40,
    "imageWidth": 60,
}


@pytest.mark.parametrize(
    "document",
    [
        coco([[1, 1, 9, 1, 9, 9]], info={}),
        coco(compressed(BOX)),
        coco({"size": [40, 60], "counts": [9, 41, 2350]}),
        LABELME,
    ],
    ids=["polygon", "compressed", "runs", "labelme"],
)
def test_annotations(tmp_path, document):
    write_picture(tmp_path / "a.png", RGB)
    fuzz_file(tmp_path / "a.json", as_json(document) | damaged_bytes(json.dumps(document).encode()), read_all_labels)


@pytest.mark.parametrize("format", ["PNG", "BMP"])
def test_masks_and_scribbles(tmp_path, format):
    write_picture(tmp_path / "a.png", RGB[:8, :8])
    (tmp_path / "masks").mkdir()
    drawing = Image.fromarray(BOX[6:14, 26:34]).convert("P")
    drawing.putpalette([0, 0, 0, 255, 0, 0])
    inputs = damaged_bytes(written(drawing.save, format, transparency=0))
    fuzz_file(tmp_path / "masks" / "a.png", inputs, lambda _: read_all_labels(tmp_path), 15)
    fuzz_file(tmp_path / "b.png", inputs, read_scribble_png, 15)


def test_gmm_parameters(tmp_path, model):
    def read(file):
        with imported(file, model, "graphene") as made:
            assert load_classifier(made, "graphene")

    gaussian = {"contrast": {"r": -0.1, "g": -0.1, "b": 0}, "covariance_matrix": np.eye(3).tolist()}
    fuzz_file(tmp_path / "gmm.json", as_json({"1": gaussian}), read)


@pytest.mark.parametrize("name", ["meta_data.json", "loc.npy"])
def test_a_published_amm(tmp_path, model, name):
    from tests.maskterial.test_published import amm_folder

    folder, _ = amm_folder(tmp_path)
    content = (folder / name).read_bytes()
    inputs = as_json(json.loads(content)) if name.endswith(".json") else damaged_bytes(content)
    fuzz_file(folder / name, inputs, lambda _: import_published(folder, tmp_path / "out", model, "graphene"), 15)


def test_models(tmp_path, model):
    def read(source):
        with imported(source, model, None) as same:
            assert same.hash

    export_model(model, archive := tmp_path / "a.zip")
    fuzz_file(archive, damaged_bytes(archive.read_bytes()), read)
    weights = model.file("scout")
    fuzz_file(weights, damaged_bytes(weights.read_bytes()), lambda _: read(model.folder), 15)


def test_backups(tmp_path):
    def read(archive):
        shutil.rmtree(tmp_path / "restored", ignore_errors=True)
        restore(archive, tmp_path / "restored")

    def packed(database):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("lab.sqlite", database + whole[len(database) :])
        return content.getvalue()

    with Lab(tmp_path / "lab", create=True) as lab:
        back_up(lab, archive := tmp_path / "a.zip")
    with zipfile.ZipFile(archive) as opened:
        whole = opened.read("lab.sqlite")
    fuzz_file(archive, damaged_bytes(archive.read_bytes()) | damaged_bytes(whole[:200]).map(packed), read, 15)


def test_2dmatgmm_scans(tmp_path):
    def read(documents):
        for place, key in ((folder, "scan"), (flake, "flake")):
            (place / "meta.json").write_text(json.dumps(documents.get(key) if isinstance(documents, dict) else None))
        shutil.rmtree(tmp_path / "lab", ignore_errors=True)
        with Lab(shutil.copytree(tmp_path / "empty", tmp_path / "lab")) as lab:
            assert import_scan(lab, folder, report=lambda _: None)

    folder, flake = tmp_path / "scan", tmp_path / "scan" / "Chip_1" / "Flake_1"
    write_gmm_flake(flake, 3, 100, 200, "2")
    Lab(tmp_path / "empty", create=True).close()
    scan = {"scan_name": "May", "scan_time": 1, "scan_user": "Ana", "chip_thickness": "90nm", "scan_magnification": 20}
    scan["scan_exfoliated_material"] = "Graphene"
    survives(damaged_values({"scan": scan, "flake": json.loads((flake / "meta.json").read_bytes())}), read, 6)
