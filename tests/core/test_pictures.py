import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from flakescope.core.errors import FlakescopeError
from flakescope.core.pictures import bit_depth_of, decode_picture, encode_picture, pictures_in, read_picture

RGB = np.random.default_rng(0).integers(0, 4, (24, 40, 3), np.uint8) * 80


@pytest.mark.parametrize("name", ["µ ü.PNG", "a.bmp", "a.tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_lossless_files_give_the_same_pixels(tmp_path, name, mode):
    picture = Image.fromarray(RGB)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(tmp_path / name)
    assert (read_picture(tmp_path / name) == RGB).all()


@pytest.mark.parametrize(
    ("axes", "layout"),
    [
        ((0, 1, 2), {"photometric": "rgb"}),
        ((0, 1, 2), {"photometric": "rgb", "byteorder": ">"}),
        ((2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        ((2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}}),
    ],
)
def test_twelve_bits_in_a_sixteen_bit_tiff(tmp_path, axes, layout):
    deep = RGB.astype(np.uint16) * 16
    tifffile.imwrite(tmp_path / "a.tif", deep.transpose(axes), **layout)
    assert (read_picture(tmp_path / "a.tif") == deep).all()
    assert bit_depth_of(deep) == 12


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_alpha_does_not_darken_the_colours(tmp_path, name):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / name)
    assert (read_picture(tmp_path / name) == RGB).all()


def test_a_cmyk_jpeg_keeps_its_colours(tmp_path):
    Image.new("RGB", (16, 16), (130, 90, 160)).convert("CMYK").save(tmp_path / "a.jpg")
    assert np.allclose(read_picture(tmp_path / "a.jpg"), (130, 90, 160), atol=2)


def test_a_thumbnail_is_passed_over_but_a_second_picture_is_not(tmp_path):
    for page in (RGB, RGB[:8, :8]):
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert (read_picture(tmp_path / "a.tif") == RGB).all()
    tifffile.imwrite(tmp_path / "a.tif", RGB, append=True)
    with pytest.raises(FlakescopeError, match="a stack of pictures"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_exif_rotation_is_applied(tmp_path, name, mode):
    exif, upright = Image.Exif(), RGB[:2, :3].repeat(16, 0).repeat(16, 1)
    exif[0x0112] = 6
    turned = Image.fromarray(np.rot90(upright)).convert("RGB" if name == "a.jpg" else mode)
    turned.save(tmp_path / name, exif=exif, **({"subsampling": 0} if name == "a.jpg" else {}))
    assert np.allclose(read_picture(tmp_path / name), upright, atol=4)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_a_file_cut_short_is_refused(suffix):
    content = encode_picture(cv2.resize(RGB, (400, 240)), suffix)
    with pytest.raises(FlakescopeError, match="broken"):
        decode_picture(content[: len(content) // 2], "half")


def test_too_many_pixels_are_refused():
    with pytest.raises(FlakescopeError, match="megapixels"):
        decode_picture(encode_picture(RGB, ".png"), "a", max_pixels=500)


def test_stray_files_are_passed_over(tmp_path):
    for name in ("a.JPG", "._a.JPG", "Thumbs.db", "desktop.ini", "~$a.xlsx", "@eaDir/a.jpg", "b.jpg/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert pictures_in([tmp_path, tmp_path / "a.JPG"]) == [tmp_path / "a.JPG"]
