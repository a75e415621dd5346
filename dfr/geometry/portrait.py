"""A near-frontal photo as a whole head with its hair, ears and backdrop, to be drawn from any side.

The head is the shape model's, grown to the outline of the photo's hair. It wears the photo's pixels
wherever the photo shows it. The rest is filled with the person's own skin and hair.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import correlate1d

from dfr.faces.crops import Window, region_of
from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.grid import FACE_GRID, face_places, head_places
from dfr.geometry.lifting import at_texels, visibility
from dfr.geometry.rendering import normals, render
from dfr.geometry.shape_model import Fit, LinearPoints
from dfr.weights import SHIPPED, load_weights

FACE_CM = 15.0  # brow to chin, and about ear to ear
LARGEST_FACE = 128  # pixels; no common network's crop shows a face larger
_PICTURE_CM, _PLATE_CM = 34.0, 48.0
_MIDDLE = np.array([0.0, 1.5, 0.5])  # of the skull, about which it turns
_IN_VIEW = np.array([0.0, 1.5, 5.5])  # stays in the middle of the picture
_TEXELS, _COARSE = 320, 80
_RAYS = np.radians(np.arange(-140, 141, 5))  # clockwise from the crown
_HAIR_STEP, _THICKEST_HAIR = 0.4, 6.0  # centimetres
# The height in centimetres at each azimuth: the brow, the temple, the sideburn, over the ear, and the nape.
_HAIRLINE = {0: 9.5, 45: 9, 62: 6.5, 78: 3.5, 86: 0.5, 96: 0.5, 108: 3, 122: 0, 135: -3.5, 176: -5.5}
_MARGIN = np.ones((5, 5), np.uint8)  # kept clear of the photo's edge
_COLOUR_CELLS = (16, 32, 32)  # along L, a and b
_GRAIN_PATCHES = ((2.0, 12.0, 6.0), 3.5), ((4.2, -0.3, 9.0), 1.6)  # middle and side: hair, skin
# One light above the camera. It is weak, since the photo is lit already. These two bring the views' pixels
# nearest to those of Pointing'04's real photos. No network had a say.
_LIGHT, _AMBIENT = np.array([0.0, 0.7, 0.714]), 0.75


class _Plate(NamedTuple):
    """The photo around the head, upright. `shown` is 1 within the photo."""

    pixels: np.ndarray
    shown: np.ndarray
    camera: Camera

    @classmethod
    def of(cls, photo: Photo, camera: Camera) -> "_Plate":
        size = round(_PLATE_CM * min(camera.scale, LARGEST_FACE / FACE_CM))
        x, y, _ = camera.project(_MIDDLE)
        window = Window(x, y, _PLATE_CM * camera.scale, camera.lean)
        region = region_of(photo, window, size)
        shown = region._replace(pixels=np.full(region.pixels.shape[:2], 255, np.uint8)).crop(window, size)
        upright = camera.moved(cv2.invertAffineTransform(window.to_photo(size)))
        return cls(region.crop(window, size), (shown == 255).view(np.uint8), upright)


class Portrait(NamedTuple):
    vertices: np.ndarray  # of the head grid
    normals: np.ndarray
    texture: np.ndarray  # over that grid, RGB uint8
    backdrop: np.ndarray  # the plate without the head, at the same scale
    scale: float  # pixels per centimetre

    @classmethod
    def of(cls, photo: Photo, fit: Fit) -> "Portrait":
        """`fit` is of the shipped shape model."""
        plate, skull = _Plate.of(photo, fit.camera), _skull(fit.shape)
        thickness, is_backdrop = _hair_outline(plate, skull)
        vertices = _with_hair(skull, thickness)
        texture = _texture(plate, skull, vertices, thickness, is_backdrop)
        return cls(vertices, normals(vertices), texture, _backdrop(plate, vertices), plate.camera.scale)

    def turned(self, yaw: float, pitch: float, face_size: float | None = None) -> np.ndarray:
        """RGB pixels, with the face about as large as in the photo, or `face_size` pixels across."""
        size = round(_PICTURE_CM * self.scale)
        level = Camera(rotation_of(yaw, 0, 0), self.scale, np.zeros(2))
        middle = (size - 1) / 2 + level.project(_MIDDLE - _IN_VIEW)[:2]
        level, camera = (
            each._replace(shift=middle - each.project(_MIDDLE)[:2])
            for each in (level, level._replace(rotation=rotation_of(yaw, pitch, 0)))
        )
        projected = camera.project(self.vertices)
        if pitch:  # the foot of the neck does not nod
            projected += _parts().neck[..., None] * (level.project(self.vertices) - projected)
        facing = self.normals @ (camera.rotation.T @ _LIGHT).astype(np.float32)
        gain = at_texels(_AMBIENT + (1 - _AMBIENT) * np.maximum(facing, 0), _TEXELS)
        lit = cv2.multiply(self.texture, cv2.merge([gain] * 3), dtype=cv2.CV_8U)
        head, covered = render(projected, lit, size, size, cull=True)
        centre = (len(self.backdrop) - 1) / 2 + (size - 1) / 2 - middle
        behind = cv2.getRectSubPix(self.backdrop, (size, size), tuple(centre))
        picture = cv2.copyTo(head, mask := covered.view(np.uint8), behind)
        outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        picture = cv2.copyTo(cv2.GaussianBlur(picture, (3, 3), 0), outline, picture)
        if face_size is None:
            return picture
        side = round(face_size * _PICTURE_CM / FACE_CM)
        smoothing = cv2.INTER_AREA if side < size else cv2.INTER_CUBIC
        return cv2.resize(picture, (side, side), interpolation=smoothing)


class _Parts(NamedTuple):
    """The whole head, and how far each of its vertices belongs to a part, from 0 to 1."""

    head: LinearPoints
    face_grid: LinearPoints
    on_face_grid: np.ndarray  # each vertex's column and row there
    face: np.ndarray
    ear: np.ndarray
    scalp: np.ndarray
    neck: np.ndarray
    azimuth: np.ndarray
    height: np.ndarray


def _ramp(values: np.ndarray, start: float | np.ndarray, end: float | np.ndarray) -> np.ndarray:
    """0 at `start`, rising smoothly to 1 at `end`."""
    share = np.clip((values - start) / (end - start), 0, 1)
    return (share * share * (3 - 2 * share)).astype(np.float32)


@cache
def _parts() -> _Parts:
    head = LinearPoints.named(load_weights(SHIPPED / "appearance.npz"), "head")
    face_grid = LinearPoints.named(load_weights(SHIPPED / "shape.npz"), "grid")
    signed, height = np.moveaxis(head_places(), -1, 0)
    azimuth, places, steps = np.abs(signed), face_places(), np.arange(FACE_GRID)
    columns = np.interp(signed[0], places[0, :, 0], steps)
    rows = [np.interp(-height[:, 0], -places[:, round(column), 1], steps) for column in columns]
    on_face_grid = np.dstack([np.broadcast_to(columns, height.shape), np.transpose(rows)]).astype(np.float32)
    jaw = np.interp(signed, places[-1, :, 0], places[-1, :, 1])
    face = _ramp(azimuth, 90, 70) * _ramp(height, 12, 9) * _ramp(height, jaw - 2.5, jaw)
    ear = _ramp(np.hypot((azimuth - 106 - 1.2 * height) / 13, (height - 0.7) / 3.3), 1.1, 0.85)
    hairline = np.interp(azimuth, list(_HAIRLINE), list(_HAIRLINE.values()))
    scalp, neck = _ramp(height, hairline - 1, hairline + 1) * (1 - ear), _ramp(height, -8.5, -14)
    return _Parts(head, face_grid, on_face_grid, face, ear, scalp, neck, azimuth, height)


def _skull(shape: np.ndarray) -> np.ndarray:
    """The whole head has only the first coefficients, so the face's grid gives it the others."""
    parts = _parts()
    rank = len(parts.head.basis)
    detail = parts.face_grid.at(shape) - parts.face_grid.at(shape[:rank])
    on_head = cv2.remap(detail, parts.on_face_grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return parts.head.at(shape[:rank]) + parts.face[..., None] * on_head


def _covered(plate: _Plate, vertices: np.ndarray, size: int) -> np.ndarray:
    """Where the head is, in the plate shrunk to `size` pixels."""
    projected = plate.camera.project(vertices[::2, ::2])
    shrunk = (projected + 0.5) * (size / len(plate.pixels)) - 0.5
    return render(shrunk, np.ones((2, 2), np.uint8), size, size)[0]


def _hair_outline(plate: _Plate, skull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The hair's thickness along each of the rays, and a coarse map of the chance of backdrop.

    Colours just inside the crown are hair, and those far outside the skull are backdrop. The hair ends
    where that tells them apart best.
    """
    size = round(_PLATE_CM / _HAIR_STEP)
    pixels = cv2.resize(plate.pixels, (size, size), interpolation=cv2.INTER_AREA)
    shown = cv2.resize(plate.shown * 255, (size, size), interpolation=cv2.INTER_AREA) == 255
    covered = _covered(plate, skull, size)
    inward, outward = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in (covered, 1 - covered))
    outside, middle = _HAIR_STEP * (outward - inward), (size - 1) / 2
    up = (middle - np.arange(size))[:, None] * _HAIR_STEP
    on_head = (outside < -0.6) * ((outside > -3) * (up > 3) + 0.15 * (up > -9))
    far_off = np.exp(np.minimum(outside - _THICKEST_HAIR, 0)) * (outside > 1) * (up > -10)
    own, other = (_colour_likelihood(pixels, weights * shown) for weights in (on_head, far_off))
    is_backdrop = np.where(shown, other / (own + other), 0.6).astype(np.float32)
    radii = np.arange(size // 2)
    x, y = (middle + np.outer(way, radii).astype(np.float32) for way in (np.sin(_RAYS), -np.cos(_RAYS)))
    beyond, chance = (cv2.remap(each, x, y, cv2.INTER_LINEAR) for each in (outside, is_backdrop))
    gain = np.cumsum((0.45 - chance) * ((beyond > 0) & (beyond < _THICKEST_HAIR)), axis=1)
    thickness = beyond[np.arange(len(_RAYS)), gain.argmax(axis=1)].clip(0)
    thickness = cv2.GaussianBlur(cv2.medianBlur(thickness[None], 5), (0, 0), 1.5)[0]
    return thickness, is_backdrop * _ramp(outside, -2.0, -0.8)


def _colour_likelihood(pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How common each pixel's colour is among the weighted pixels. It is never quite 0."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(int) * _COLOUR_CELLS // 256
    cells = np.ravel_multi_index(tuple(np.moveaxis(lab, -1, 0)), _COLOUR_CELLS)
    counts = np.bincount(cells.ravel(), weights.ravel(), np.prod(_COLOUR_CELLS)).reshape(_COLOUR_CELLS)
    for axis in range(3):
        counts = correlate1d(counts, [0.25, 0.5, 0.25], axis, mode="mirror")
    return np.asarray(counts.ravel()[cells] / max(weights.sum(), 1e-6) + 2e-4)


def _thickness_at(skull: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """At each vertex, from the thickness along the rays."""
    x, y, _ = np.moveaxis(skull - _MIDDLE, -1, 0)
    # The back of the head takes after the two sides at its height.
    wide = np.arctan2(np.maximum(np.abs(x), 7 * _ramp(y, 12, 4)), y)
    left, right = (np.interp(side * wide, _RAYS, thickness) for side in (-1, 1))
    return (left + _ramp(x, -5, 5) * (right - left)).astype(np.float32)


def _long_hair(skull: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """How far each vertex lies under hair: on the scalp, or behind the cheek if hair hangs there."""
    parts = _parts()
    hanging = _ramp(_thickness_at(skull, thickness), 0.8, 2.0) * _ramp(parts.azimuth, 80, 100)
    return np.maximum(parts.scalp, hanging * _ramp(parts.height, -13, -9))


def _with_hair(skull: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """The hair thins towards the brow and the back, and where it is thick it covers the ears."""
    parts, smooth = _parts(), cv2.GaussianBlur(skull, (0, 0), 2.5, borderType=cv2.BORDER_REPLICATE)
    share = cv2.GaussianBlur(_long_hair(skull, thickness), (0, 0), 2) * _ramp(skull[..., 2], 14, 2)
    outward = smooth - _MIDDLE
    outward[..., 1] = outward[..., 1].clip(0)
    outward /= np.linalg.norm(outward, axis=-1, keepdims=True)
    grown = (share * _thickness_at(skull, thickness) * (1 - 0.4 * _ramp(parts.azimuth, 110, 170)))[..., None]
    flattened = skull + _ramp(grown, 0.5, 1.5) * (smooth - skull) * _ramp(parts.height, 9, 6)[..., None]
    vertices = (flattened + grown * outward).astype(np.float32)
    vertices[0] = vertices[0].mean(axis=0)  # the grid is open at the crown, and at the back
    vertices[:, 0] = vertices[:, -1] = (vertices[:, 0] + vertices[:, -1]) / 2
    return vertices


def _texture(
    plate: _Plate, skull: np.ndarray, vertices: np.ndarray, thickness: np.ndarray, is_backdrop: np.ndarray
) -> np.ndarray:
    """The photo's pixels where it shows the head well, blended into a fill of skin or hair elsewhere."""
    parts, camera = _parts(), plate.camera
    hair = _long_hair(skull, thickness)
    ear = parts.ear * (1 - hair)
    # An ear shows only its edge from the front, so the strip of the photo beside the cheek is spread over it.
    flared = vertices.copy()
    cheek = np.abs(skull[:, np.abs(parts.azimuth[0] - 88).argmin(), 0])[:, None]
    beside = np.interp(parts.azimuth - 1.2 * parts.height, [93, 119], [0.1, 1.7])
    strip = np.sign(skull[..., 0]) * (cheek + beside)
    flared[..., 0] += _ramp(ear, 0, 0.3) * (strip - flared[..., 0])
    projected = camera.project(flared)
    x, y = (np.ascontiguousarray(projected[..., axis]) for axis in (0, 1))
    own = cv2.remap(plate.pixels, at_texels(x, _TEXELS), at_texels(y, _TEXELS), cv2.INTER_CUBIC)

    def coarse(values: np.ndarray) -> np.ndarray:
        return at_texels(np.ascontiguousarray(values, np.float32), _COARSE)

    usable = (1 - cv2.resize(is_backdrop, plate.shown.shape)) * cv2.erode(plate.shown, _MARGIN)
    is_head = _ramp(cv2.remap(usable, coarse(x), coarse(y), cv2.INTER_LINEAR), 0.4, 0.8)
    hair, ear, azimuth, height = map(coarse, (hair, ear, parts.azimuth, parts.height))
    # Near the outline a small error of the fit puts hair or backdrop on the skin, above all on the neck.
    least = 0.4 - 0.2 * hair + 0.25 * _ramp(height, -6, -9)
    seen = _ramp(visibility(camera.project(vertices), camera.scale, _COARSE), least - 0.12, least + 0.12)
    # Within the face, what a crease or the nose hides is best taken from just beside it.
    trust = is_head * np.maximum(seen, _ramp(azimuth, 45, 30) * _ramp(height, -8.5, -7))
    colours = cv2.resize(own, (_COARSE, _COARSE), interpolation=cv2.INTER_AREA).astype(np.float32)
    skin = _spread(colours, trust * (1 - hair) * (1 - ear) * _ramp(azimuth, 72, 55) * _ramp(height, -11, -9))
    fill = skin + hair[..., None] * (_spread(colours, trust * hair) - skin)
    fill += _ramp(height, -10, -13)[..., None] * (_spread(colours, trust * (1 - hair)) - fill)
    trust = np.maximum(trust, is_head * ear)
    # Detail comes from the crown for hair, and from the cheeks for skin.
    grain = [_grain(plate, *patch) for patch in _GRAIN_PATCHES]
    fill, hair, fine = (cv2.resize(each, (_TEXELS, _TEXELS)) for each in (fill, hair, trust))
    fill += cv2.merge([grain[1] + hair * (grain[0] - grain[1])] * 3)
    return cv2.blendLinear(own, cv2.convertScaleAbs(np.maximum(fill, 0)), fine, 1 - fine)


def _grain(plate: _Plate, middle: tuple[float, float, float], side: float) -> np.ndarray:
    """The fine detail of a square of the head, mirrored over a whole texture."""
    size, (x, y, _) = round(side * plate.camera.scale) + 2, plate.camera.project(np.array(middle))
    patch, shown = (cv2.getRectSubPix(each, (size, size), (x, y)) for each in (plate.pixels, plate.shown))
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = (grey - cv2.GaussianBlur(grey, (0, 0), 0.3 * plate.camera.scale)).clip(-15, 15) * shown.min()
    # Texels are wide behind the ears.
    detail = cv2.resize(detail, (round(side * 5), round(side * 10)), interpolation=cv2.INTER_AREA)
    return np.pad(detail, [(0, _TEXELS - length) for length in detail.shape], "symmetric")


def _spread(colours: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Float colours, with those that are not `known` filled smoothly from the nearest that are."""
    levels = [np.dstack([colours * known[..., None], known])]
    while len(levels[-1]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = np.full((1, 1, 3), 128, np.float32)
    for level in reversed(levels):
        doubt = 0.1 * (1 - level[..., 3:]).clip(0) * min(len(level) / 8, 1) ** 4 + 1e-6
        filled = (level[..., :3] + doubt * cv2.resize(filled, level.shape[1::-1])) / (level[..., 3:] + doubt)
    return filled


def _backdrop(plate: _Plate, vertices: np.ndarray) -> np.ndarray:
    """The plate with the head painted out. The shoulders stay."""
    above = vertices[_parts().height[:, 0] > -13]
    head = cv2.dilate(_covered(plate, above, _COARSE), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11)))
    shown = cv2.erode(cv2.resize(plate.shown, head.shape, interpolation=cv2.INTER_NEAREST), _MARGIN)
    known = (shown * (1 - head)).astype(np.float32)
    colours = cv2.resize(plate.pixels, head.shape, interpolation=cv2.INTER_AREA).astype(np.float32)
    filled = cv2.resize(cv2.convertScaleAbs(_spread(colours, known)), plate.shown.shape)
    kept = cv2.resize(known, plate.shown.shape)
    return cv2.blendLinear(plate.pixels, filled, kept, 1 - kept)
