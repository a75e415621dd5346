"""Bytes to upright RGB pixels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib import import_module
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from dfr.status import ImageError, Status

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 512 << 20

# Only these decoders ever see a file. Some of Pillow's others start programs.
_STARTS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6]\s+[#\d]",
    "AVIF": rb"....ftyp(avi[fs]|mif1.{4,20}avif)",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
}
_FORMATS = {name: re.compile(start, re.DOTALL) for name, start in _STARTS.items()}
START_BYTES = 40
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A smaller decode saves little time, and would often be followed by a larger one for the face.
_SMALLEST_SIDE = 900
_LARGEST_JPEG_FACTOR = 8
_SENSOR_BITS = (8, 10, 12, 14, 16)


def image_format(data: bytes) -> str | None:
    """The format that a file's first bytes announce."""
    return next((name for name, start in _FORMATS.items() if start.match(data)), None)


class Photo:
    """An image file, decoded no larger than it is needed. Raises ImageError for a bad one."""

    def __init__(self, data: bytes) -> None:
        if not data:
            raise ImageError(Status.EMPTY_FILE)
        kind = image_format(data)
        if kind is None:
            raise ImageError(Status.NOT_AN_IMAGE, f"not one of {', '.join(_FORMATS)}")
        self._data, self._format = data, kind
        self._decoded: tuple[int, np.ndarray] | None = None
        with self._decoding():
            image = self._open()
            if image.width * image.height > MAX_PIXELS:
                raise _too_large()
            deep_colour = _has_16_bit_colour(image)
            if kind != "JPEG":
                # Only JPEG decodes at a smaller size, and TIFF turns itself upright as it loads.
                image.load()
            self._orientation = _orientation(image)
            if deep_colour:
                image = _with_low_bytes(image, data)
        self._image: Image.Image | None = image
        self.size: tuple[int, int] = (image.height, image.width) if self._orientation > 4 else image.size

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> "Photo":
        """Upright RGB uint8 pixels that were never an image file, such as a video's frame."""
        photo = cls.__new__(cls)
        photo._format = ""
        photo._decoded, photo.size = (1, pixels), (pixels.shape[1], pixels.shape[0])
        return photo

    def pixels(self, reduction: float = 1.0) -> np.ndarray:
        """Upright RGB uint8 pixels, at least `size / reduction` large. Repeated calls are cached."""
        if self._decoded is None or self._decoded[0] > max(reduction, 1):
            allowed = int(min(reduction, max(self.size) / _SMALLEST_SIDE, min(self.size)))
            factor = 1 << max(allowed.bit_length() - 1, 0)
            with self._decoding():
                image = self._reduced(factor)
                if self._orientation in _TURNS:
                    image = image.transpose(_TURNS[self._orientation])
                self._decoded = factor, np.asarray(image)
        return self._decoded[1]

    @property
    def is_lossless(self) -> bool:
        return self._format in ("PNG", "TIFF", "BMP", "PPM")

    @cached_property
    def jpeg_steps(self) -> np.ndarray | None:
        """The 8 × 8 quantisation steps of a JPEG's brightness, for the upright photo; otherwise None."""
        tables = getattr(self._open(), "quantization", None) if self._format == "JPEG" else None
        if not tables:
            return None
        steps = np.reshape(tables[min(tables)], (8, 8)).clip(1)
        return steps.T if self._orientation > 4 else steps

    def _open(self) -> Image.Image:
        if self._format == "HEIF":
            _register_heif()
        return Image.open(BytesIO(self._data), formats=[self._format])

    def _reduced(self, factor: int) -> Image.Image:
        image = self._image or self._open()
        if self._format == "JPEG":
            self._image = None  # one that has been decoded cannot be decoded again at another size
            factor = min(factor, _LARGEST_JPEG_FACTOR)
            if factor > 1:
                image.draft(None, (image.width // factor, image.height // factor))
            return _as_rgb(image)
        self._image = _as_rgb(image)
        return self._image.reduce(factor) if factor > 1 else self._image

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except ImageError, MemoryError:
            raise
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            raise _too_large() from None
        except UnidentifiedImageError:
            raise ImageError(
                Status.DAMAGED_IMAGE, f"the {self._format} header is cut short or broken"
            ) from None
        except Exception as error:  # decoders raise many kinds on a broken file
            raise ImageError(Status.DAMAGED_IMAGE, str(error).strip()) from error


def file_too_large() -> ImageError:
    return ImageError(Status.TOO_LARGE, f"the file has more than {MAX_FILE_BYTES >> 20} MiB")


def _too_large() -> ImageError:
    return ImageError(Status.TOO_LARGE, f"more than {MAX_PIXELS // 10**6} megapixels")


@cache
def _register_heif() -> None:
    # dfr installs pi-heif, which only decodes. pillow-heif is the same library, newer, with a GPL encoder.
    for name in ("pillow_heif", "pi_heif"):
        with suppress(ImportError):
            import_module(name).register_heif_opener(decode_threads=1, thumbnails=False)
            return
    raise ImageError(Status.NOT_AN_IMAGE, "HEIC needs dfr's heif extra here; install it, then --retry-failed")


def _orientation(image: Image.Image) -> int:
    # A photo whose metadata is broken is still a photo.
    with suppress(Exception):
        orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
        if orientation in _TURNS:
            return orientation
    return 1


def _has_16_bit_colour(image: Image.Image) -> bool:
    """Only the decoder's arguments tell, and only until the image is loaded."""
    return image.mode in ("RGB", "RGBA") and any(
        re.search(r";16[BLN]|'RGB', 65535", str(tile.args)) for tile in getattr(image, "tile", ())[:1]
    )


def _with_low_bytes(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves a 10 or 12-bit photo nearly black."""
    import cv2

    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    high = np.asarray(image)
    if samples is None or samples.dtype != np.uint16 or samples.shape != high.shape:
        return image
    colour, alpha = samples[..., 2::-1], samples[..., 3:]
    if np.abs((colour // 256).astype(np.int16) - high[..., :3]).max() > 1:
        return image  # OpenCV read another picture, as it may where a TIFF keeps each colour apart
    return Image.fromarray(np.dstack([_eight_bits(part) for part in (colour, alpha) if part.size]))


def _eight_bits(samples: np.ndarray) -> np.ndarray:
    """The top 8 of the bits in use. Cameras put 10, 12 or 14 bits in 16-bit files without saying so."""
    if not (samples % 257).any():  # widened from 8 bits by repeating each byte
        return (samples >> 8).astype(np.uint8)
    used = int(np.bitwise_or.reduce(samples, axis=None))
    # Low bits that are always 0 show how far a photo was shifted, however dark it is.
    padding = min((used & -used).bit_length() - 1, 8)
    bits = next(bits for bits in _SENSOR_BITS if bits >= max(used.bit_length(), 8 + padding))
    return (samples >> (bits - 8)).astype(np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these to white.
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        if 1 < (brightest := values.max()) <= 65535:
            grey = _eight_bits(np.rint(values).astype(np.uint16))
        else:
            grey = (values * (255 / max(brightest, 1)) + 0.5).astype(np.uint8)
        return Image.fromarray(grey).convert("RGB")
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
