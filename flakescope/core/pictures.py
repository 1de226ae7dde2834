"""Pictures on disk and in memory. In memory a picture is RGB: (height, width, 3), uint8 or uint16."""

import io
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import read_bytes, write_atomically
from flakescope.core.paths import expanded, files_below

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 150_000_000
MAX_FILE_BYTES = 1_500_000_000
MAX_PAGES_SEEN = 8


def pictures_in(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the pictures in and below the folders named. Hidden and stray files are passed over."""
    found = (files_below(path, SUFFIXES) if path.is_dir() else [path] for path in map(expanded, paths))
    return list(dict.fromkeys(file for files in found for file in files))


def read_picture(path: str | Path) -> np.ndarray:
    return decode_picture(read_bytes(path, MAX_FILE_BYTES), str(path))


def decode_picture(content: bytes, name: str, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """Upright by its EXIF tag, without alpha. A grey file comes back with three equal channels."""
    too_large = FlakescopeError(f"{name} has more than the limit of {max_pixels / 1e6:g} megapixels")
    try:
        # Pillow reads only the header, so a huge picture is refused before it takes memory.
        with warnings.catch_warnings(action="ignore"):
            header = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF", "BMP"))
        if header.width * header.height > max_pixels:
            raise too_large
        rgb = _decode_tiff(content, header, name) if header.format == "TIFF" else _decode(content)
        if rgb.dtype not in (np.uint8, np.uint16):
            raise ValueError
    except FlakescopeError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # Given a damaged file, the decoders can raise nearly anything.
        raise FlakescopeError(f"{name} is broken, or is not a JPEG, PNG, TIFF or BMP picture of 8 or 16 bits") from None
    return rgb


def _decode(content: bytes) -> np.ndarray:
    bgr = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, dst=bgr)


def _decode_tiff(content: bytes, header: Image.Image, name: str) -> np.ndarray:
    """OpenCV reads the usual TIFF, but would misread each of these without an error."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        first = tiff.pages.first
        # Pages of another size are thumbnails.
        pages = [page for page in islice(tiff.pages, MAX_PAGES_SEEN) if page.shape == first.shape]
        if len(pages) == 3 and first.ndim == 2 and (tiff.imagej_metadata or {}).get("channels") == 3:
            return np.dstack([page.asarray() for page in pages])  # How Fiji saves colour of more than 8 bits.
        if len(pages) > 1:
            raise FlakescopeError(f"{name} is a stack of pictures; save each in a file of its own, as RGB")
        if first.axes == "SYX" and first.bitspersample == 16 and first.samplesperpixel in (3, 4):
            return np.dstack(list(first.asarray()[:3]))
        if header.mode == "RGBA" and first.bitspersample == 8:
            return np.array(header.convert("RGB"))
    return _decode(content)


def encode_picture(rgb: np.ndarray, suffix: str, jpeg_quality: int = 95) -> bytes:
    """JPEG keeps colour at full resolution, because thickness is read from colour. It holds only 8 bits."""
    options = []
    if suffix.lower() in (".jpg", ".jpeg"):
        rgb = to_8_bits(rgb)
        sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality, *sampling]
    return cv2.imencode(suffix, rgb if rgb.ndim == 2 else cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def write_picture(path: Path, rgb: np.ndarray) -> None:
    """Also takes a one-channel mask."""
    write_atomically(path, encode_picture(rgb, path.suffix))


def bit_depth_of(rgb: np.ndarray) -> int:
    """For pictures that do not state it: cameras put 10, 12 or 14 bits into 16-bit files unscaled."""
    if rgb.dtype == np.uint8:
        return 8
    bits = int(rgb.max()).bit_length()
    return max(8, bits + bits % 2)


def to_8_bits(rgb: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    if rgb.dtype == np.uint8:
        return rgb
    return cv2.convertScaleAbs(rgb, alpha=255 / (2 ** (bit_depth or bit_depth_of(rgb)) - 1))
