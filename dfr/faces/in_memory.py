"""An array or a Pillow image as the bytes of a lossless file, so that it is read as any photo is."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from dfr.status import ImageError, Status


def as_file(picture: np.ndarray | Image.Image) -> bytes:
    """An array is (height, width) grey, or (height, width, 3 or 4) in the order red, green, blue, alpha.

    Its values are whole numbers from 0 to 255, or floats from 0 to 1 or to 255.
    """
    if isinstance(picture, Image.Image):
        try:
            image = ImageOps.exif_transpose(picture)
        except (OSError, ValueError) as error:  # Pillow reads an opened file only now
            raise ImageError(Status.DAMAGED_IMAGE, str(error)) from error
        if image.has_transparency_data or image.mode in ("HSV", "YCbCr"):
            image = image.convert("RGBA")
    else:
        image = Image.fromarray(_eight_bit(np.asarray(picture)))
    if not image.width * image.height:
        raise ImageError(Status.NOT_AN_IMAGE, "it has no pixels")
    image.save(file := BytesIO(), "TIFF", compression="raw")
    return file.getvalue()


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype.kind not in "iuf" or not (pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,))):
        raise ImageError(
            Status.NOT_AN_IMAGE,
            f"give numbers of the shape (height, width, 3), not {pixels.dtype} of the shape {pixels.shape}",
        )
    darkest, brightest = pixels.min(initial=0), pixels.max(initial=0)
    if not 0 <= darkest <= brightest <= 255:
        raise ImageError(
            Status.NOT_AN_IMAGE, f"give values from 0 to 255, or 0 to 1, not {darkest:g} to {brightest:g}"
        )
    if pixels.dtype.kind == "f":
        # Resampling and noise push a picture on the scale of 0 to 1 a little over it.
        pixels = np.rint(pixels * 255 if brightest < 2 else pixels).clip(max=255)
    return pixels.astype(np.uint8)
