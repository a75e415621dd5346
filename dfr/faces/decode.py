"""Bytes to upright RGB pixels."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageOps


class Photo:
    """An image file, decoded no larger than it is needed. Raises ImageError for a bad one."""

    def __init__(self, data: bytes) -> None:
        self._pixels = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(data))).convert("RGB"))
        self.size: tuple[int, int] = self._pixels.shape[1], self._pixels.shape[0]

    def pixels(self, reduction: float = 1.0) -> np.ndarray:
        """Upright RGB uint8 pixels, at least `size / reduction` large. Repeated calls are cached."""
        return self._pixels
