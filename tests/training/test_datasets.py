import base64
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as rle

from flakescope.core.errors import FlakescopeError
from flakescope.core.pictures import encode_picture, write_picture
from flakescope.training.datasets import read_data_set
from flakescope.training.datasets.coco import read_coco
from flakescope.training.datasets.labelled import layers_named

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
BOX = np.zeros((40, 60), np.uint8)
BOX[10:20, 30:50] = 1
CORNERS = [[30, 10], [50, 10], [50, 20], [30, 20]]


def compressed(mask):
    return {"size": list(mask.shape), "counts": rle.encode(np.asfortranarray(mask))["counts"].decode()}


def coco(segmentation, file_name="a.png", category="2L", **more):
    return {
        "images": [{"id": 7, "file_name": file_name, "height": 40, "width": 60}],
        "categories": [{"id": 3, "name": category}],
        "annotations": [{"image_id": 7, "category_id": 3, "segmentation": segmentation}],
        **more,
    }


def saved(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8-sig")
    return path


@pytest.fixture
def folder(tmp_path):
    write_picture(tmp_path / "images" / "a.png", RGB)
    return tmp_path


def assert_is_the_box(data, layers):
    (picture,) = data.pictures
    assert np.array_equal(picture.rgb(), RGB)
    assert np.array_equal(picture.instances(), BOX)
    assert picture.labels[0].layers == layers


@pytest.mark.parametrize(
    "segmentation",
    [[np.ravel(CORNERS).tolist()], compressed(BOX), {"size": [40, 60], "counts": [1210, *[10, 30] * 19, 10, 420]}],
    ids=["polygon", "compressed", "runs"],
)
def test_coco(folder, segmentation):
    info = {"material": "hbn", "oxide_nm": None, "complete": False}
    saved(folder / "labels.json", coco(segmentation, "C:\\Users\\me\\A.PNG", info=info))
    saved(folder / "notes.json", ["not labels"])
    data = read_data_set(folder)
    assert_is_the_box(data, 2)
    assert data.search == {"material": "hbn"} and not data.pictures[0].complete


@settings(derandomize=True, deadline=None, max_examples=25)
@given(arrays(np.uint8, (40, 60), elements=st.integers(0, 1)))
def test_compressed_runs_are_read_as_pycocotools_wrote_them(tmp_path_factory, mask):
    here = tmp_path_factory.getbasetemp()
    assert np.array_equal(read_coco(coco(compressed(mask)), here, here.joinpath).pictures[0].instances(), mask)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(arrays(float, 8, elements=st.floats(-20, 80), unique=True), min_size=1, max_size=2))
def test_polygons_cover_the_pixels_that_pycocotools_gives_them(tmp_path_factory, rings):
    here, polygons = tmp_path_factory.getbasetemp(), [ring.tolist() for ring in rings]
    theirs = rle.decode(rle.merge(rle.frPyObjects(polygons, 40, 60)))
    assert np.array_equal(read_coco(coco(polygons), here, here.joinpath).pictures[0].instances(), theirs)


def test_coco_in_its_own_layout_with_numbers_as_text_and_names_from_a_mac(tmp_path):
    write_picture(tmp_path / "train" / "\u00fc.png", RGB)
    document = coco(np.ravel(CORNERS).tolist(), "u\u0308.png")
    document["images"][0] |= {"id": "7", "height": "40", "width": 60.0}
    document["categories"][0]["id"] = 3.0
    assert_is_the_box(read_data_set(saved(tmp_path / "annotations" / "train.json", document)), 2)


def covered(side, times):
    images = [{"id": 7, "file_name": "a.png", "height": side, "width": side}]
    whole = {"image_id": 7, "segmentation": {"size": [side, side], "counts": [0, side * side]}}
    return {"images": images, "annotations": [whole] * times}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (coco(compressed(BOX), "gone.png"), "1 are missing, such as gone.png"),
        (coco({"size": [40, 60], "counts": compressed(BOX)["counts"][:9]}), "do not add up"),
        (coco(compressed(BOX.T)), "on a picture of size"),
        (coco([[0, 0, 1e12, 5, 5, 5]]), "far outside"),
        (coco([]), "annotations.0: .*boxes alone"),
        (coco([[0, 0, 200, 200] * 3000]), "limit for an outline"),
        (coco(compressed(BOX), images=coco([])["images"] * 2), "the same id"),
        (coco([], info=json.loads("[" * 300 + "]" * 300)), "recursion limit"),
        (coco(compressed(BOX), info={"material": ["hbn"]}), "info: material"),
        (covered(13_000, 1), "150 megapixels"),
        (covered(12_000, 10_000), "need 1,440.0 GB of memory"),
        ({"annotations": []}, "images: Field required"),
    ],
)
def test_faulty_coco_is_refused(folder, document, message):
    with pytest.raises(FlakescopeError, match=message):
        read_data_set(saved(folder / "labels.json", document))


def test_a_picture_of_another_size_is_refused(folder):
    write_picture(folder / "images" / "a.png", RGB[:30])
    with pytest.raises(FlakescopeError, match="its labels are for 60×40"):
        read_data_set(saved(folder / "labels.json", coco(compressed(BOX)))).pictures[0].rgb()


def test_labels_belong_to_the_picture_as_its_exif_tag_turns_it(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    labels = saved(folder / "labels.json", coco(compressed(BOX)))
    Image.fromarray(np.rot90(RGB)).save(folder / "images" / "a.png", exif=exif)
    assert_is_the_box(read_data_set(labels), 2)
    Image.fromarray(RGB).save(folder / "images" / "a.png", exif=exif)
    with pytest.raises(FlakescopeError, match="EXIF"):
        read_data_set(labels).pictures[0].rgb()


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize(
    "shape",
    [
        {"points": CORNERS},
        {"shape_type": "rectangle", "points": [[50, 20], [30, 10]]},
        {
            "shape_type": "mask",
            "points": [[30, 10], [49, 19]],
            "mask": base64.b64encode(encode_picture(BOX[10:20, 30:50], ".png")).decode(),
        },
    ],
)
def test_labelme(folder, shape, embedded):
    document = {
        "shapes": [{"label": "monolayer", **shape}, {"label": "Dirt", "points": [[0, 0], [9, 0], [9, 9]]}],
        "imagePath": "..\\..\\elsewhere\\" + ("b.png" if embedded else "a.png"),
        "imageData": base64.b64encode(encode_picture(RGB, ".png")).decode() if embedded else None,
        "imageHeight": 40,
        "imageWidth": 60,
    }
    saved(folder / "a.json", document)
    assert_is_the_box(read_data_set(folder), 1)


@pytest.mark.parametrize(
    ("name", "mask", "layers"),
    [
        ("a.png", BOX * 255, None),
        ("a.png", BOX, None),
        ("a.png", BOX * 3, 3),
        ("A_mask.tif", BOX.astype(np.uint16) * 3, 3),
        ("a.png", BOX[..., None] * np.uint8([0, 128, 0]), None),
        ("a.jpg", BOX * 255, None),
    ],
)
def test_mask_folders(folder, name, mask, layers):
    write_picture(folder / "masks" / name, mask)
    write_picture(folder / "images" / "unlabelled.png", RGB)
    assert_is_the_box(read_data_set(folder), layers)


def test_what_is_transparent_in_a_mask_is_background(folder):
    (folder / "masks").mkdir()
    Image.fromarray(np.dstack([BOX | 255, BOX * 255])).save(folder / "masks" / "a.png")
    assert_is_the_box(read_data_set(folder), None)


def test_masks_follow_their_pictures_into_folders_of_chips(tmp_path):
    for layers, chip in enumerate(("G1", "G2"), 1):
        write_picture(tmp_path / "images" / chip / "1.png", RGB)
        for drawn in ("masks", "scribbles"):
            write_picture(tmp_path / drawn / chip / "1.png", BOX * layers)
    found = [(picture.source.parent.name, picture.labels[0].layers) for picture in read_data_set(tmp_path).pictures]
    assert found == [("G1", 1), ("G2", 2)]


def test_black_flakes_on_white_are_refused(folder):
    write_picture(folder / "masks" / "a.png", 255 - BOX * 255)
    with pytest.raises(FlakescopeError, match="background must be black"):
        read_data_set(folder)


def test_touching_classes_of_a_palette_mask_stay_apart(folder):
    mask = Image.fromarray(BOX + np.roll(BOX, 10, axis=0) * 2).convert("P")
    mask.putpalette([255, 255, 255, 255, 0, 0, 0, 255, 0])
    (folder / "masks").mkdir()
    mask.save(folder / "masks" / "a.png")
    assert [label.area_px for label in read_data_set(folder).pictures[0].labels] == [200, 200]


def test_class_values_ruined_by_jpeg_are_refused(folder):
    write_picture(folder / "masks" / "a.jpg", cv2.merge([BOX * 3] * 3))
    with pytest.raises(FlakescopeError, match="save masks as PNG"):
        read_data_set(folder)


def test_maskterials_layout(tmp_path):
    root = tmp_path / "GrapheneH"
    for split, name, annotations in (("train", "a", ""), ("train", "b", "5_shot/run_2"), ("test", "c", "")):
        write_picture(root / f"{split}_images" / f"{name}.png", RGB)
        file = root / "RLE_annotations" / annotations / f"{split}_annotations_with_class_300.json"
        saved(file, coco(compressed(BOX), f"{name}.png", "3"))
    sets = read_data_set(root), read_data_set(root, shots=5, run=2), read_data_set(root, "test")
    assert [data.pictures[0].name for data in sets] == ["a.png", "b.png", "c.png"]
    assert_is_the_box(sets[2], 3)
    assert sets[2].search == {"material": "graphene", "pixel_um": 0.3844, "layers": (1, 3)}


def test_a_folder_without_labels_is_refused(folder):
    with pytest.raises(FlakescopeError, match="holds no labels"):
        read_data_set(folder)


def test_layer_counts_in_names():
    names = {"3L": 3, "graphene_2ML": 2, "Bilayer": 2, "4 layers": 4, "WSe2 1L": 1, "MoS2 monolayer": 1}
    names |= dict.fromkeys(("1", ">=5L", "2-4L", "5+ layers", "flake", "few-layer", "WSe2 layer"))
    assert {name: layers_named(name) for name in names} == names
