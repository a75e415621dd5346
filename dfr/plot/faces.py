"""One stored face through every stage, and what each patch adds to a pair's score."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import Image, ImageDraw
from scipy import ndimage

from dfr.datasets import photos
from dfr.faces.decode import Photo
from dfr.matching.verdicts import Verdict
from dfr.plot import cards
from dfr.plot.style import figure

if TYPE_CHECKING:
    from dfr.geometry.lifting import Lifted
    from dfr.pipeline.views import FaceView

_MARGIN = 1.55
_BLANK = (230, 234, 238)
_ADDS, _TAKES, _HIDDEN = np.array([[0, 114, 178], [213, 94, 0], [40, 44, 50]])
LEGEND = "Blue patches add to the score and orange ones take from it. Dark ones were not compared."
_REGIONS_LEGEND = "Covering a blue region lowers the score, and covering an orange one raises it."


class Crop(NamedTuple):
    """A square of a photo. The photo's pixel p lies at (p − origin) · scale."""

    pixels: np.ndarray
    origin: np.ndarray
    scale: float

    @classmethod
    def of(cls, photo: Photo, box: np.ndarray, size: int) -> "Crop":
        """Around the box, or around the whole photo if the box is NaN."""
        known = np.isfinite(box).all()
        corners = np.reshape(box if known else (0, 0, *photo.size), (2, 2))
        side = max(float(np.ptp(corners, axis=0).max()) * (_MARGIN if known else 1), 1)
        origin, scale = corners.mean(axis=0) - side / 2, size / side
        image = Image.fromarray(photo.pixels(max(1 / scale, 1)))
        image = image.reduce(max(int(image.width / photo.size[0] / scale), 1))
        extent = np.r_[origin, origin + side] * image.width / photo.size[0]
        square = image.transform(
            (size, size), Image.Transform.EXTENT, extent.tolist(), Image.Resampling.BICUBIC, fillcolor=_BLANK
        )
        return cls(np.asarray(square), origin, scale)

    def place(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) * self.scale


@dataclass(repr=False)
class FaceDetails:
    """`facts` are the row's columns. What could not be had is None, and `absent` says why.

    `flat` is the crop that the descriptors saw, for a pipeline that does not lift faces.
    """

    row: int
    facts: dict[str, Any]
    landmarks: np.ndarray
    crop: Crop | None = None
    view: "FaceView | None" = None
    absent: list[str] = field(default_factory=list)
    flat: "Lifted | None" = None

    def pictures(self) -> dict[str, np.ndarray]:
        found = {}
        if self.crop:
            marked = Image.fromarray(self.crop.pixels)
            pen = ImageDraw.Draw(marked)
            for point in self.crop.place(self.landmarks[np.isfinite(self.landmarks).all(axis=1)]):
                pen.circle(point.tolist(), 2.5, fill="#19e3a5", outline="#0b3d2e")
            found["Landmarks" if np.isfinite(self.landmarks).any() else "Photo"] = np.asarray(marked)
        if self.view:
            found["Lifted texture"] = self.view.texture
            found["Occlusion mask"] = _blend(self.view.texture, _TAKES, 0.75 * ~self.view.mask)
            found["Frontal view"] = self.view.frontal()
        return found

    def turned(self, yaw: float = 30, pitch: float = 0, size: int = 360) -> np.ndarray | None:
        """A picture of the textured 3D reconstruction. What the photo hides is grey."""
        return self.view.turned(_seen(self.view), yaw, pitch, size) if self.view else None

    def mesh(self) -> go.Figure:
        """The same, to turn with the mouse."""
        drawn = figure(height=420, margin={"l": 0, "r": 0, "t": 0, "b": 0})
        if self.view:
            height, width, _ = self.view.vertices.shape
            seen = Image.fromarray(_seen(self.view))
            colours = [
                f"#{bytes(rgb).hex()}" for rgb in np.asarray(seen.resize((width, height))).reshape(-1, 3)
            ]
            (x, y, z), (i, j, k) = self.view.vertices.reshape(-1, 3).T, self.view.triangles.T
            light = {"ambient": 0.9, "diffuse": 0.25, "specular": 0}
            drawn.add_mesh3d(
                x=x, y=y, z=z, i=i, j=j, k=k, vertexcolor=colours, lighting=light, hoverinfo="skip"
            )
        camera = {"up": {"x": 0, "y": 1, "z": 0}, "eye": {"x": 0.6, "y": 0.05, "z": 1.7}}
        hidden = {f"{axis}axis_visible": False for axis in "xyz"}
        return drawn.update_scenes(**hidden, aspectmode="data", dragmode="orbit", camera=camera)

    def _repr_html_(self) -> str:
        pictures = [cards.picture(pixels, title, width=260) for title, pixels in self.pictures().items()]
        return "".join([cards.paragraph(repr(self)), *map(cards.notice, self.absent), cards.row(pictures)])

    def __repr__(self) -> str:
        return " · ".join(caption(self.facts, angles=("yaw", "pitch", "roll")))


@dataclass(repr=False)
class PairDetails:
    """`patches` has each `part` and `patch` with its `similarity`, `weight` and `contribution`.

    The contributions sum to the score before its calibration by pose. `maps` numbers each texel's patch.
    If the pipeline describes the face as a `whole`, any patches drawn are regions, whose contribution is what
    the score loses when they are covered.
    """

    probe: FaceDetails
    reference: FaceDetails
    score: float
    verdict: Verdict
    patches: pd.DataFrame
    maps: dict[str, np.ndarray]
    absent: list[str]
    whole: bool

    @property
    def threshold(self) -> float | None:
        return self.verdict.threshold

    @property
    def seen_in_both(self) -> float | None:
        """The share of the face's surface that both photos show, if both could be lifted."""
        ours, theirs = self.probe.view, self.reference.view
        return float(np.mean(ours.mask & theirs.mask)) if ours and theirs else None

    def pictures(self, part: str | None = None) -> dict[str, np.ndarray]:
        """Both photos and their textures or crops, tinted by the contributions of one part or of all."""
        sides = {"Probe": self.probe, "Reference": self.reference}
        found = {side: face.crop.pixels for side, face in sides.items() if face.crop}
        maps = {name: index for name, index in self.maps.items() if part in (None, name)}
        if not maps:
            return found
        colour, strength = self._tint(maps)
        for side, face in sides.items():
            if face.crop and (view := face.flat or face.view):
                found[side] = _paint(face.crop, view, colour, strength)
                title = f"{side}, {'cropped' if face.flat else 'lifted'}"
                found[title] = _blend(_grey(view.texture), colour, strength)
        return found

    def _tint(self, maps: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each texel's colour, and how strongly it is laid on."""
        value, weight = np.zeros((2, *next(iter(maps.values())).shape))
        border = np.zeros(value.shape, bool)
        for name, index in maps.items():
            patches = self.patches[self.patches["part"] == name]
            value += np.r_[patches["contribution"], 0][index]
            weight += np.r_[patches["weight"], 0][index]
            border[1:] |= np.diff(index, axis=0) != 0
            border[:, 1:] |= np.diff(index, axis=1) != 0
        colour = np.array([_TAKES, _ADDS])[(value > 0).astype(int)]
        strength = 0.8 * np.abs(value) / (np.abs(value).max() or 1)
        colour[weight == 0], strength[weight == 0] = _HIDDEN, 0.75
        colour[border], strength[border] = 255, 0.55
        return colour, strength

    def as_html(self, part: str | None = None) -> cards.Html:
        lines = {"Probe": caption(self.probe.facts), "Reference": caption(self.reference.facts)}
        pictures = dict.fromkeys(lines) | self.pictures(part)
        shown = cards.row(
            cards.picture(pixels, title, lines.get(title, ()), 280) for title, pixels in pictures.items()
        )
        legend = cards.paragraph(_REGIONS_LEGEND if self.whole else LEGEND) * bool(self.maps)
        return cards.Html("".join([*map(cards.notice, self.absent), shown, legend]))

    def _repr_html_(self) -> str:
        return cards.paragraph(repr(self)) + self.as_html()

    def __repr__(self) -> str:
        score = "no score" if np.isnan(self.score) else f"score {self.score:.3f}"
        paths = " against ".join(face.facts["path"] for face in (self.probe, self.reference))
        return f"{paths}: {score}, {self.verdict.words.lower()}"


def caption(facts: Any, angles: tuple[str, ...] = ("yaw",)) -> list[str]:
    """The lines that go with a face: its subject, its path, and its estimated pose or why it has none."""
    pose = ", ".join(f"{name} {round(facts[name])}°" for name in angles if np.isfinite(facts[name]))
    outcome = (
        f"est. {pose}".replace("-", "−") * bool(pose)
        if facts["status"] == "ok"
        else facts["status"].replace("_", " ")
    )
    path = facts["path"].removeprefix(f"{facts['subject']}/") if facts["subject"] else facts["path"]
    photo, turned = photos.unturned(path), ""
    if photo != path:
        view = photos.fragment_of(path)
        turned = f"turned in 3D to yaw {view['yaw']:g}°, pitch {view['pitch']:g}°".replace("-", "−")
        turned += f", {view['size']:g} px" if "size" in view else ""
    return [line for line in (facts["subject"], photo, turned, outcome) if line]


def _paint(crop: Crop, view: "FaceView | Lifted", colour: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Carry a tint from the texture to the photo: each pixel takes that of the nearest visible texel."""
    size = len(crop.pixels)
    x, y = np.rint(crop.place(view.points)).astype(int).transpose(2, 0, 1)
    seen = view.mask & (x >= 0) & (x < size) & (y >= 0) & (y < size)
    texel = np.full((size, size), -1)
    texel[y[seen], x[seen]] = np.flatnonzero(seen)
    distance, nearest = ndimage.distance_transform_edt(texel < 0, return_indices=True)
    texel, near = texel[tuple(nearest)], (distance <= 2.5) & seen.any()
    backdrop = np.where(near[..., None], _grey(crop.pixels), crop.pixels)
    return _blend(backdrop, colour.reshape(-1, 3)[texel], strength.ravel()[texel] * near)


def _seen(view: "FaceView") -> np.ndarray:
    return _blend(view.texture, np.array(_BLANK) - 50, ~view.mask)


def _grey(pixels: np.ndarray) -> np.ndarray:
    """Pale, so that a shadow cannot pass for a hidden patch."""
    return np.asarray(
        Image.fromarray(pixels).convert("L").point(lambda level: 90 + 0.65 * level).convert("RGB")
    )


def _blend(pixels: np.ndarray, colour: np.ndarray, strength: np.ndarray) -> np.ndarray:
    return (pixels + strength[..., None] * (colour - pixels.astype(float))).astype(np.uint8)
