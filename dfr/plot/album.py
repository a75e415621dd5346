"""The photos behind a store's rows, read and drawn on demand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dfr.errors import DfrError, UsageError
from dfr.evaluation.runs import Run
from dfr.faces.decode import Photo
from dfr.jobs.strangers import store_bounds
from dfr.matching.blocks import of_one_clip
from dfr.matching.tiles import explain_pair, score_pairs
from dfr.matching.verdicts import Bounds, Conditions, Verdict
from dfr.pipeline.loading import Pipeline
from dfr.plot import cards
from dfr.plot.cards import Html
from dfr.plot.faces import Crop, FaceDetails, PairDetails, caption
from dfr.status import ImageError, Status
from dfr.store.reading import Store

_THUMBNAIL, _PICTURE, _TEXTURE = 192, 384, 240
# The columns of a table that hold rows, with each one's title and the column of its score.
_ROLES = {
    "probe": ("Probe", ""),
    "reference": ("Reference", "score"),
    "rival": ("Best other person", "rival_score"),
    "image": ("", "score"),
    "other_image": ("Most like", ""),
}


class Album:
    """`pipeline` loads the store's pipeline when a face is first lifted."""

    def __init__(self, store: Store, pipeline: Callable[[], Pipeline]) -> None:
        self.store, self._pipeline = store, pipeline
        self._thumbnail = lru_cache(256)(self._read_thumbnail)
        self._bounds = cache(self._read_bounds)

    def facts(self, rows: Iterable[int], names: Iterable[str] = ("path", "subject", "yaw")) -> pd.DataFrame:
        """Some columns of some rows, with the status as a word."""
        numbers = np.fromiter(rows, object)
        if outside := [row for row in numbers if not 0 <= row < self.store.size]:
            raise UsageError(f"There is no image {outside[0]}. They count from 0 to {self.store.size - 1:,}.")
        table = self._columns(list(names), numbers.astype(np.int64))
        return table.assign(status=[Status(code).name.lower() for code in self.store.status[table.index]])

    def cards(self, table: pd.DataFrame) -> list[Html]:
        """Thumbnails for each line of a table of errors, neighbours, matches or failures."""
        table = table.reset_index() if table.index.name == "image" else table
        roles = [name for name in _ROLES if name in table]
        rows = np.unique(table[roles].to_numpy(int))
        facts = self.facts(rows[rows >= 0])
        details = self.store.table(["detail"], facts.index[facts["status"] != "ok"].to_numpy())["detail"]
        boxes = dict(
            zip(facts.index, map(tuple, self.store.read("box", facts.index.to_numpy())), strict=True)
        )

        def picture(line: dict[str, Any], role: str) -> str:
            (title, column), row = _ROLES[role], line[role]
            score = f"score {line[column]:.3f}" if np.isfinite(line.get(column, np.nan)) else ""
            title = "Own person" if role == "reference" and ("rank" in line or line.get("mated")) else title
            pixels, why_none = self._thumbnail(row, boxes[row])
            lines = [*caption(facts.loc[row]), details.get(row, ""), score, why_none]
            return cards.picture(pixels, title or "Image" * (len(roles) > 1), lines)

        return [
            cards.row(picture(line, role) for role in roles if line[role] >= 0)
            for line in table.to_dict("records")
        ]

    def card(self, row: int, title: str = "", lines: Iterable[str] = ()) -> Html:
        """One image's thumbnail and caption, with more `lines` below."""
        pixels, why_none = self._thumbnail(row, tuple(self.store.read("box", [row])[0]))
        return cards.picture(
            pixels, title, [*caption(self.facts([row]).iloc[0]), why_none, *lines], _THUMBNAIL
        )

    def thumbnail(self, row: int) -> Html:
        """One image without a caption."""
        pixels, why_none = self._thumbnail(row, tuple(self.store.read("box", [row])[0]))
        return cards.picture(pixels, "", [why_none], _THUMBNAIL)

    def show(self, table: pd.DataFrame, limit: int = 24) -> Html:
        """The first lines of such a table as thumbnails, for a notebook."""
        return cards.row(self.cards(table.head(limit)), wrap=True)

    def face(self, row: int) -> FaceDetails:
        """One image: its landmarks, reconstruction, lifted texture, mask and frontal view."""
        from dfr.jobs.stored_faces import stored_faces  # numba is slow to import
        from dfr.pipeline.views import view_crop, view_face

        facts = self.facts([row], self.store.columns).iloc[0].to_dict()
        box, landmarks, camera = (
            self.store.read(name, [row])[0] for name in ("box", "landmarks", "camera_parameters")
        )
        face = FaceDetails(row, facts, landmarks)
        try:
            photo = self._photo(row)
            face.crop = Crop.of(photo, box, _PICTURE)
            if not np.isfinite(camera).all():
                raise DfrError("This image has no 3D reconstruction.")
            pipeline, ((stored,),) = self._pipeline(), stored_faces(self.store, np.array([row]), 1)
            found = stored.found(photo)
            face.view = view_face(pipeline, pipeline.shape_model(), found, _TEXTURE)
            if pipeline.spec.image.method != "lifted":
                face.flat = view_crop(pipeline, found, _TEXTURE)
        except (DfrError, ImageError) as error:
            face.absent.append(str(error))
        return face

    def pair(
        self, probe: int, reference: int, *, threshold: float | None = None, regions: bool = False
    ) -> PairDetails:
        """Two images' score and verdict, and what each patch contributes.

        The store's own strangers set the thresholds, unless you give one. A pipeline that describes a face as
        a whole has no patches: with `regions`, each region is covered in turn to see what the score loses.
        """
        from dfr.pipeline.views import patch_map

        faces, scoring = (self.face(probe), self.face(reference)), self.store.scoring
        both = Run("", self.store).signatures(np.array([probe, reference]))
        parts = {
            name: pd.DataFrame(s._asdict()) for name, s in explain_pair(scoring, both[:1], both[1:]).items()
        }
        absent, maps = list(dict.fromkeys(faces[0].absent + faces[1].absent)), {}
        score = float(score_pairs(scoring, both[:1], both[1:])[0])
        whole = all(part.patches == 1 for part in scoring.parts)
        if not whole and all(face.view for face in faces):
            maps = {name: patch_map(self._pipeline(), name, _TEXTURE) for name in parts}
        elif whole and regions and all(face.flat for face in faces):
            parts, maps = self._regions(faces)
        elif whole:
            absent.append("This pipeline describes the face as a whole, so it has no patches to draw.")
        patches = pd.concat(parts, names=["part", "patch"]).reset_index()
        return PairDetails(
            *faces, score, self._verdict(score, faces, threshold), patches, maps, absent, whole
        )

    def score(self, probe: int, reference: int) -> float:
        self.facts([probe, reference], ())  # refuses a row that is not there
        both = Run("", self.store).signatures(np.array([probe, reference]))
        return float(score_pairs(self.store.scoring, both[:1], both[1:])[0])

    def _verdict(self, score: float, faces: Sequence[FaceDetails], threshold: float | None) -> Verdict:
        bounds = self._bounds() if threshold is None else Bounds.chosen(threshold)
        verdict = bounds.judge(
            score, *(Conditions(face.facts["yaw"], face.facts["quality"]) for face in faces)
        )
        if any(face.facts["status"] != "ok" for face in faces):
            return replace(verdict, reason="An image has no face to compare.", remedy="Choose another.")
        if of_one_clip(*self.store.clips([face.row for face in faces])):
            reason = "Both are frames of one clip, so their score is no test and counts in no result."
            return replace(verdict, match=None, reason=reason, remedy="Choose a photo, or another clip.")
        return verdict

    def _read_bounds(self) -> Bounds:
        try:
            pipeline = self._pipeline()
        except DfrError:  # imported vectors, or a pipeline that has moved
            pipeline = None
        return store_bounds(self.store, pipeline=pipeline)

    def _regions(self, faces: Sequence[FaceDetails]) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
        from dfr.geometry.camera import Camera
        from dfr.geometry.shape_model import Fit
        from dfr.pipeline.extractor import Extractor
        from dfr.pipeline.regions import REGIONS, region_losses

        rows = [face.row for face in faces]
        cameras, shapes = (
            self.store.read(name, rows) for name in ("camera_parameters", "shape_coefficients")
        )
        crops = [face.flat for face in faces if face.flat]
        fits = map(Fit, map(Camera.from_vector, cameras), shapes, strict=True)
        losses = region_losses(Extractor(self._pipeline()), list(zip(crops, fits, strict=True)))
        table = pd.DataFrame({"similarity": np.nan, "weight": 1.0, "contribution": losses})
        return {"regions": table}, {"regions": REGIONS.index(*crops[0].visibility.shape)}

    def crop(self, photo: bytes, box: Iterable[float]) -> np.ndarray:
        """A face of a photo that is not in the store."""
        return Crop.of(Photo(photo), np.fromiter(box, float), _THUMBNAIL).pixels

    def _columns(self, names: list[str], rows: np.ndarray) -> pd.DataFrame:
        return self.store.table(names, rows)

    def _photo(self, row: int) -> Photo:
        if self.store.status[row] == Status.TOO_LARGE:
            raise ImageError(Status.TOO_LARGE)
        return self.store.picture(row)

    def _read_thumbnail(self, row: int, box: tuple[float, ...]) -> tuple[np.ndarray | None, str]:
        """The pixels, or why there are none where the row's own outcome does not say."""
        try:
            return Crop.of(self._photo(row), np.array(box), _THUMBNAIL).pixels, ""
        except ImageError:
            return None, ""
        except DfrError:
            lost = self.store.attrs["sources"] and self.store.status[row] != Status.ERASED
            return None, "The photo is missing or has changed." if lost else ""
