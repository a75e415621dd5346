"""An array or a Pillow image gives the pixels that its file would."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import dfr
from dfr.faces.decode import Photo
from dfr.faces.in_memory import as_file
from dfr.status import ImageError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


@pytest.mark.parametrize(
    "array",
    [
        PIXELS,
        PIXELS.astype(int),
        PIXELS / 255,
        PIXELS.astype("f4"),
        np.dstack([PIXELS, np.full((6, 9), 255)]),
    ],
)
def test_an_array_keeps_its_pixels(array):
    np.testing.assert_array_equal(Photo(as_file(array)).pixels(), PIXELS)


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("L", "PNG"), ("P", "PNG"), ("RGB", "TIFF")]
)
def test_a_pillow_image_is_read_as_its_file_is(mode, kind):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(PIXELS).convert(mode).save(file := BytesIO(), kind, exif=exif)
    np.testing.assert_array_equal(Photo(as_file(Image.open(file))).pixels(), Photo(file.getvalue()).pixels())


@pytest.mark.parametrize(
    "array",
    [PIXELS.transpose(2, 0, 1), PIXELS[None], PIXELS[:0], PIXELS / 128 - 1, PIXELS * np.nan, [1], None],
)
def test_other_arrays_are_refused(array):
    with pytest.raises(ImageError, match="not an image"):
        as_file(array)


def test_compare_and_search_give_the_scores_of_the_file(rendered, rendered_run):
    first, second = sorted(rendered.parent.glob("synthetic-001/*.jpg"))[:2]
    with Image.open(first) as image, Image.open(second) as other:
        assert dfr.compare(np.asarray(image), other).score == dfr.compare(first, second).score
        assert dfr.search(rendered_run, image).matches.equals(dfr.search(rendered_run, first).matches)
