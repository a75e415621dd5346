import io
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import dataset, require

from dfr.faces import decode
from dfr.faces.decode import Photo
from dfr.status import ImageError, Status


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def status_of(data):
    with pytest.raises(ImageError) as caught:
        Photo(data).pixels()
    return caught.value.status


def black_png(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width // 8 + 1) * height), 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
FILES = {kind: saved(NOISE, kind) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FILES)
def test_a_truncated_file_is_damaged(kind):
    assert Photo(FILES[kind]).pixels().shape == (48, 64, 3)
    assert {status_of(FILES[kind][:end]) for end in (24, len(FILES[kind]) // 2)} == {Status.DAMAGED_IMAGE}


def test_empty_and_other_files():
    assert status_of(b"") == Status.EMPTY_FILE
    assert {status_of(data) for data in (b"<html>", b"%!PS-Adobe", b"BMW service book, 2019")} == {
        Status.NOT_AN_IMAGE
    }


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(list(FILES)), st.integers(0, 300), st.integers(0, 255))
def test_a_corrupt_file_decodes_or_gets_a_status(kind, place, value):
    data = bytearray(FILES[kind])
    data[place] = value
    with suppress(ImageError):
        photo = Photo(bytes(data))
        assert photo.pixels().shape == (*photo.size[::-1], 3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_too_many_pixels_are_refused_under_a_memory_cap(tmp_path):
    for side in (9_000, 12_000, 20_000):
        (tmp_path / f"{side}.png").write_bytes(black_png(side, side))
    script = """
import pathlib, psutil, resource
from dfr.faces.decode import ImageError, Photo
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (50 << 20),) * 2)
for file in pathlib.Path().glob("*.png"):
    try:
        Photo(file.read_bytes()).pixels()
    except ImageError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "too large: more than 80 megapixels\n" * 3, done.stderr


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_photo_is_decoded_no_larger_than_needed(kind):
    exif = Image.Exif()
    exif[0x112] = 6
    photo = Photo(saved(Image.new("L", (4001, 300), 99), kind, exif=exif))
    assert photo.size == (300, 4001)
    assert photo.pixels(30).shape == (1001, 75, 3)
    assert photo.pixels(3).shape == (2001, 150, 3)
    assert photo.pixels(30) is photo.pixels(2)
    assert photo.pixels(0.5).shape == (4001, 300, 3)
    assert (photo.pixels() == 99).all()


def test_pngsuite_agrees_with_opencv():
    files = sorted(dataset("formats/pngsuite").glob("*.png"))
    assert len(files) > 150
    for file in files:
        theirs = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        theirs = np.atleast_3d(theirs / np.iinfo(theirs.dtype).max)
        alpha = theirs[..., 3:] if theirs.shape[2] == 4 else 1
        expected = 255 * (theirs[..., 2::-1] * alpha + 1 - alpha)
        ours = Photo(file.read_bytes()).pixels()
        # OpenCV ignores a transparent grey level, and Pillow one of 16 bits.
        shown = (ours != 255) & (expected != 255) if file.name.startswith("tb") else True
        assert np.abs((ours - expected) * shown).max() <= 1.5, file.name


def test_real_exif_orientations():
    files = sorted(dataset("formats/exif-orientation").glob("*.jpg"))
    first, *others = (Photo(file.read_bytes()).pixels(2).astype(int) for file in files)
    assert len(others) == 7
    assert all(np.abs(other - first).mean() < 5 for other in others)


@pytest.mark.parametrize("kind", [".png", ".tiff", ".pnm"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_16_bit_file_gives_the_pixels_of_8_bits_however_many_it_uses(kind, channels, bits):
    photo = np.asarray(NOISE)[..., :channels].astype(np.uint16)
    shift, dark = bits - 8, photo // 6
    cases = [
        (photo << shift, photo),
        (np.rint(photo * ((2**bits - 1) / 255)), photo),
        ((photo << shift) + np.random.default_rng(1).integers(0, 1 << shift, photo.shape), photo),
        (dark << shift, dark),
        (dark * 257, dark),
    ]
    for samples, expected in cases:
        data = cv2.imencode(kind, samples.astype(np.uint16)[..., ::-1])[1].tobytes()
        assert (Photo(data).pixels() == expected).all()


@pytest.mark.parametrize("opaque", [4095, 65535])
def test_12_bit_colour_with_alpha(opaque):
    samples = np.dstack([np.asarray(NOISE, np.uint16)[..., ::-1] << 4, np.full((48, 64), opaque, np.uint16)])
    assert (Photo(cv2.imencode(".png", samples)[1].tobytes()).pixels() == NOISE).all()


def test_12_bit_colour_is_turned_upright():
    import tifffile

    on_its_side = np.rot90(np.asarray(NOISE, np.uint16) << 4)
    tifffile.imwrite(file := io.BytesIO(), on_its_side, extratags=[(0x112, "H", 1, 6)])
    assert (Photo(file.getvalue()).pixels() == NOISE).all()


def test_heic_needs_only_the_decoding_build(monkeypatch):
    import pillow_heif

    require(find_spec("pi_heif"), "pi-heif")
    pillow_heif.from_pillow(NOISE).save(file := io.BytesIO(), quality=90)
    expected = Photo(file.getvalue()).pixels()
    monkeypatch.setattr(decode, "_register_heif", decode._register_heif.__wrapped__)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert (Photo(file.getvalue()).pixels() == expected).all()
    assert Image.OPEN["HEIF"][0].__module__.startswith("pi_heif")
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(ImageError, match="heif extra"):
        Photo(file.getvalue())
