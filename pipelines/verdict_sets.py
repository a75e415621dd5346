"""The kinds of photo on which the verdicts' bounds are set, and others on which they are only tested."""

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from dfr_pipelines.public_faces import PublicFaces
from PIL import Image, ImageDraw, ImageFilter

from dfr.faces.decode import Photo
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError
from dfr.training.corpus import held_out, scored_in

CALIBRATED_ON, TESTED_ON = 0, 2  # the rotations whose LFW and CFP people serve each purpose
_SIDE = 250  # LFW's photos, to which the sizes below refer
_DEGRADED_PEOPLE, _WITH_SUNGLASSES = 60, 20
Degrade = Callable[[Image.Image, np.ndarray, np.random.Generator], Image.Image]


class PhotoSet(NamedTuple):
    """`table` has a row per face: `person`, `group`, and whether the photo is an `original`, left as it was.

    `sources` names the dataset and any degradation, and `rotation` the fit that left these people out.
    `listed` has the pairs of photos' names that a protocol compares.
    """

    name: str
    sources: frozenset[str]
    rotation: int | None
    table: pd.DataFrame
    faces: list[Found]
    listed: pd.DataFrame | None = None


def _blurred(radius: float) -> Degrade:
    return lambda photo, *_: photo.filter(ImageFilter.GaussianBlur(radius))


def _shrunk(side: int) -> Degrade:
    return lambda photo, *_: photo.resize((side, side), Image.Resampling.LANCZOS)


def _darkened(share: float) -> Degrade:
    return lambda photo, *_: photo.point(lambda level: int(level * share))


def _compressed(photo: Image.Image, *_: object) -> Image.Image:
    photo.save(buffer := io.BytesIO(), "JPEG", quality=6)
    return Image.open(buffer)


def _noisy(photo: Image.Image, _: np.ndarray, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(photo)
    return Image.fromarray((pixels + rng.normal(0, 25, pixels.shape)).clip(0, 255).astype(np.uint8))


def _masked(photo: Image.Image, landmarks: np.ndarray, rng: np.random.Generator) -> Image.Image:
    outline = landmarks[[2, 4, 6, 8, 10, 12, 14, 28]] + rng.uniform(-4, 4, (8, 2))
    ImageDraw.Draw(photo).polygon(outline.ravel().tolist(), tuple(rng.integers(30, 240, 3).tolist()))
    return photo


def _shaded(photo: Image.Image, landmarks: np.ndarray, rng: np.random.Generator) -> Image.Image:
    eyes = landmarks[36:48].reshape(2, 6, 2).mean(axis=1)
    reach = np.linalg.norm(eyes[1] - eyes[0]) * np.array([0.45, 0.33]) * rng.uniform(0.85, 1.15)
    colour = tuple(rng.integers(5, 45, 3).tolist())
    for eye in eyes:
        ImageDraw.Draw(photo).ellipse([*(eye - reach), *(eye + reach)], colour)
    return photo


# By kind and strength. The mild ones show what happens on the border between good and poor photos.
DEGRADATIONS: dict[tuple[str, str], Degrade] = {
    ("blurred", "radius 1.5"): _blurred(1.5),
    ("blurred", "radius 3"): _blurred(3),
    ("shrunk", "to 80 pixels"): _shrunk(80),
    ("shrunk", "to 40 pixels"): _shrunk(40),
    ("darkened", "to 15%"): _darkened(0.15),
    ("darkened", "to 6%"): _darkened(1 / 16),
    ("compressed", "to JPEG quality 6"): _compressed,
    ("noisy", "by 25 levels"): _noisy,
    ("masked", "in paint"): _masked,
    ("in sunglasses", "in paint"): _shaded,
}
_TESTED = ("radius 3", "to 40 pixels", "to 6%")


class VerdictSets:
    """`public.work` keeps the aligned faces. `stride` takes every n-th of London's and ORL's people."""

    def __init__(self, public: PublicFaces, stride: int = 1) -> None:
        self._stride = stride
        self._public, self._photos = public, public.photos.assign(group="")
        settings = {"extends": "default", "alignment": {"refine": False}}
        self._finder = Extractor(load_pipeline(settings, allow_unfitted=True)).finder

    def for_calibration(self) -> list[PhotoSet]:
        return self._kept("calibration", self._for_calibration)

    def for_testing(self) -> list[PhotoSet]:
        """Other people of LFW and CFP. Only these sets hold photos that are not in LFW's View 1."""
        return self._kept("testing", self._for_testing)

    def _for_calibration(self) -> Iterator[PhotoSet]:
        photos, data = self._photos, self._public.data
        listed = pd.read_csv(data / "london" / "manifest.csv", dtype=str)
        listed = listed.assign(file=[data / "london" / path for path in listed.path], person=listed.subject)
        london = self._aligned("London", listed.assign(group=listed.ethnicity))
        yield london
        files = sorted((data / "orl").glob("*/*.pgm"))
        people = [file.parent.name for file in files]
        yield self._aligned("ORL", pd.DataFrame({"file": files, "person": people, "group": ""}))
        yield self._public_set("Pointing'04", None, (photos.tilt == 0) | (photos.pan.abs() <= 15))
        yield self._public_set("CFP", CALIBRATED_ON, photos.dataset == "cfp")
        lfw = self._public_set("LFW", CALIBRATED_ON, photos.view1)
        yield lfw
        # Both frontal photos of each person, and the neutral ones from one side, which alternates.
        side = np.where(london.table.person.factorize()[0] % 2, "left", "right")
        turned = (london.table.view.str.split("_").str[0] == side) & (london.table.expression == "neutral")
        studio = _rows(london, (london.table.view == "front") | turned)
        for degradation in DEGRADATIONS:
            yield self._degraded(_two_each(lfw), degradation)
            yield self._degraded(studio, degradation)

    def _for_testing(self) -> Iterator[PhotoSet]:
        photos = self._photos
        others = ~held_out(photos, CALIBRATED_ON)
        yield self._public_set("CFP", TESTED_ON, others & (photos.dataset == "cfp"))
        lfw = self._public_set("LFW", TESTED_ON, others & (photos.dataset == "lfw"))
        listed = self._public.pairs("lfw")[["reference", "probe"]].map(photos.name.get)
        yield lfw._replace(listed=listed)
        for kind, strength in DEGRADATIONS:
            if strength in _TESTED or kind == "masked":
                yield self._degraded(_two_each(lfw), (kind, strength))
        darkest = lfw.table.file.map(_eye_brightness).sort_values().index
        chosen = lfw.table.person[darkest].drop_duplicates().index[:_WITH_SUNGLASSES]
        yield _rows(lfw, lfw.table.index.isin(chosen))._replace(
            name="LFW with the darkest eyes", sources=frozenset({"LFW", "in sunglasses"})
        )

    def _kept(self, purpose: str, make: Callable[[], Iterator[PhotoSet]]) -> list[PhotoSet]:
        file = self._public.work / f"faces-verdict-{purpose}.pickle"
        if not file.exists():
            file.write_bytes(pickle.dumps(list(make())))
        with file.open("rb") as opened:
            return pickle.load(opened)

    def _public_set(self, name: str, rotation: int | None, wanted: pd.Series) -> PhotoSet:
        scored = True if rotation is None else scored_in(self._photos, rotation)
        rows = self._public.rows(wanted & scored)
        table = self._photos.iloc[rows].reset_index(drop=True).assign(original=False)
        return PhotoSet(name, frozenset({name}), rotation, table, list(self._public.examples(rows).faces))

    def _aligned(self, name: str, table: pd.DataFrame) -> PhotoSet:
        table = table[table.person.factorize()[0] % self._stride == 0]
        found = self._find(file.read_bytes() for file in table.file)
        table = table.iloc[list(found)].reset_index(drop=True).assign(original=False)
        return PhotoSet(name, frozenset({name}), None, table, list(found.values()))

    def _degraded(self, clear: PhotoSet, degradation: tuple[str, str]) -> PhotoSet:
        """With the originals too, since a poor photo is often compared with a good one."""
        rng = np.random.default_rng(0)

        def degraded(file: str, face: Found) -> bytes:
            photo = Image.open(file).convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)
            landmarks = face.landmarks * _SIDE / face.photo_size
            DEGRADATIONS[degradation](photo, landmarks, rng).save(buffer := io.BytesIO(), "BMP")
            return buffer.getvalue()

        found = self._find(map(degraded, clear.table.file, clear.faces, strict=True))
        table = pd.concat(
            [clear.table.iloc[list(found)], clear.table.assign(original=True)], ignore_index=True
        )
        name, sources = f"{clear.name} {degradation[0]}, {degradation[1]}", clear.sources | {degradation[0]}
        return PhotoSet(name, sources, clear.rotation, table, [*found.values(), *clear.faces])

    def _find(self, photos: Iterator[bytes]) -> dict[int, Found]:
        found = {}
        for number, photo in enumerate(photos):
            with suppress(ImageError):
                found[number] = self._finder.subject(Photo(photo), Annotation())
        return found


def _rows(photos: PhotoSet, wanted: np.ndarray | pd.Series) -> PhotoSet:
    rows = np.flatnonzero(wanted)
    return photos._replace(
        table=photos.table.iloc[rows].reset_index(drop=True), faces=[photos.faces[row] for row in rows]
    )


def _two_each(photos: PhotoSet) -> PhotoSet:
    number = photos.table.groupby("person").cumcount()
    people = photos.table.person[number == 1].head(_DEGRADED_PEOPLE)
    return _rows(photos, photos.table.person.isin(people) & (number < 2))


def _eye_brightness(file: str) -> float:
    """Against the mouth's, in a deep-funneled photo. It is lowest behind sunglasses."""
    grey = np.asarray(Image.open(file).convert("L"), float)
    eyes = grey[108:124, 92:112].mean() + grey[108:124, 140:160].mean()
    return float((eyes + 10) / (grey[144:164, 108:144].mean() + 5))
