"""Identification protocols: TOML files that choose the gallery, the probes and the people by column."""

import reprlib
from importlib.resources import files
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from dfr.errors import DfrError, UsageError
from dfr.evaluation.images import Images
from dfr.evaluation.notes import ONE_CLIP
from dfr.evaluation.templates import Pooling
from dfr.matching.people import Fusion
from dfr.store.selection import Selection
from dfr.toml_text import parse_toml

_FOLDER = files("dfr.evaluation") / "protocol_files"
BUILT_IN = sorted(PurePath(file.name).stem for file in _FOLDER.iterdir() if file.name.endswith(".toml"))
_FRONTAL = 30  # degrees from the camera, up to which a photo is enrolled before any frame


class Split(NamedTuple):
    """Store rows. The gallery is in the order of its people, each one's most frontal image first."""

    gallery: np.ndarray
    probes: np.ndarray
    frames_left_out: int = 0  # which would be probes, were their clip not in the gallery


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class People(_Record):
    train: str | None = None
    dev: str | None = None
    eval: str | None = None


class ProtocolFile(_Record):
    """Conditions are written as for `--where`. One that is left out takes every labelled image."""

    name: str
    description: str = ""
    gallery: str | None = None
    probes: str | None = None
    enrol: Literal["all", "most-frontal"] = "all"
    fuse: Fusion = "mean"
    people: People = People()
    templates: Pooling | None = None

    @classmethod
    def built_in(cls, name: str) -> "ProtocolFile":
        return cls.parse((_FOLDER / f"{name}.toml").read_text("utf-8"), f"{name}.toml")

    @classmethod
    def parse(cls, text: str, file: str) -> "ProtocolFile":
        if not text.strip():
            raise DfrError(f"{file} is empty. A protocol file chooses its `gallery` and its `probes`.")
        try:
            return cls.model_validate({"name": PurePath(file).stem, **parse_toml(text)})
        except ValidationError as error:
            first = error.errors()[0]
            inner = {"people": People, "templates": Pooling}
            table: Any = inner.get(str(first["loc"][0]), cls) if len(first["loc"]) > 1 else cls
            keys = ", ".join(table.model_fields)
            cause = f"Choose a key from {keys}" if first["type"] == "extra_forbidden" else first["msg"]
            raise DfrError(
                f"{file}: {'.'.join(map(str, first['loc']))} = {reprlib.repr(first['input'])}. {cause}."
            ) from None
        except ValueError as error:
            raise DfrError(f"{file} is not valid TOML: {error}.") from None

    @property
    def conditions(self) -> list[str]:
        return [
            where for where in (self.gallery, self.probes, *dict(self.people).values()) if where is not None
        ]

    def splits(self, images: Images) -> dict[str, Split]:
        """The `eval` split, and the `dev` split if there is one."""
        labelled = images.selected & (images.person >= 0)
        groups = {
            key: labelled & self._rows(images, where) for key, where in self.people if where is not None
        }
        named = {key: np.unique(images.person[rows]) for key, rows in groups.items()}
        people, counts = np.unique(np.concatenate([[], *named.values()]), return_counts=True)
        if len(shared := people[counts > 1]):
            both = " and ".join(key for key, members in named.items() if shared[0] in members)
            subject = images.table["subject"].iloc[np.argmax(images.person == shared[0])]
            raise DfrError(f"The protocol {self.name} puts {subject!r} in {both}. Keep their people apart.")
        groups.setdefault("eval", labelled & ~np.isin(images.person, people))
        return {key: self._split(images, rows, key) for key, rows in groups.items() if key != "train"}

    def _split(self, images: Images, allowed: np.ndarray, key: str) -> Split:
        gallery = images.most_frontal_first(self._gallery(images, allowed), images.person)
        people = np.unique(images.person[gallery])
        gallery = _one_each(images, gallery) if self.enrol == "most-frontal" else gallery
        probes = allowed & self._rows(images, self.probes)
        probes[gallery] = False
        of_enrolled_clips = probes & (images.clip > 0) & np.isin(images.clip, images.clip[gallery])
        probes &= ~of_enrolled_clips
        among = f" among its {key} people" * (self.people != People())
        if len(people) < 2:
            raise DfrError(f"The protocol {self.name} needs two labelled people in its gallery{among}.")
        if not np.isin(images.person[probes], people).any():
            problem = f"The protocol {self.name} finds no second image of anyone in its gallery{among}."
            raise DfrError(f"{problem} {ONE_CLIP}" if of_enrolled_clips.any() else problem)
        return Split(gallery, np.flatnonzero(probes), int(of_enrolled_clips.sum()))

    def _gallery(self, images: Images, allowed: np.ndarray) -> np.ndarray:
        """A failed image that the condition cannot rule out is enrolled only for someone who has no other.

        That is a failure to enrol, and the person's probes are misses. Otherwise it is left to be a probe.
        """
        gallery = images.in_order(allowed & self._rows(images, self.gallery))
        undecided = np.isin(gallery, self._selection(images, self.gallery).undecided)
        enrolled, failed = gallery[~undecided], gallery[undecided]
        people, first = np.unique(images.person[failed], return_index=True)
        return np.r_[enrolled, failed[first[~np.isin(people, images.person[enrolled])]]]

    def _rows(self, images: Images, where: str | None) -> np.ndarray:
        rows = np.zeros(len(images.table), bool)
        rows[self._selection(images, where).rows] = True
        return rows

    def _selection(self, images: Images, where: str | None) -> Selection:
        try:
            return Selection.of(images.table, where)
        except UsageError as error:
            raise DfrError(f"The protocol {self.name} does not fit these images. {error}") from None


def _one_each(images: Images, rows: np.ndarray) -> np.ndarray:
    """Each person's first row. A frontal photo goes before a frame, whose whole clip it would use up."""
    angle = np.hypot(images.turn[rows], np.nan_to_num(images.pitch[rows]))
    rows = rows[
        np.argsort(~((images.clip[rows] == 0) & images.acquired[rows] & (angle <= _FRONTAL)), kind="stable")
    ]
    return rows[np.unique(images.person[rows], return_index=True)[1]]
