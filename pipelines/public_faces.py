"""LFW, CFP and Pointing'04, aligned once, and their protocols on signatures in memory."""

import pickle
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from dfr.datasets.pair_lists import read_cfp_pairs, read_lfw_pairs
from dfr.errors import DfrError
from dfr.evaluation.metrics import mate_ranks
from dfr.faces.decode import Photo
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_pairs, score_tile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import Found, refined
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.status import ImageError
from dfr.training.corpus import ROTATIONS, held_out, public_photos, scored_in
from dfr.training.fitting import Examples, signatures_of
from dfr.training.profile_marks import fit_profile_marks
from dfr.training.profile_samples import cfp_marks
from dfr.weights import read_stored


class PublicFaces:
    """`work` keeps the alignment networks of each rotation and the aligned faces, pictures included.

    A CFP or Pointing'04 photo is aligned by the network that never saw its person. `photos` are some rows
    of `public_photos`, in place of all.
    """

    def __init__(
        self, data: Path, work: Path, alignment: str = "profile", photos: pd.DataFrame | None = None
    ) -> None:
        self.data, self.work, self.alignment = data, work, alignment
        photos = public_photos(data) if photos is None else photos
        self.photos = photos[(photos.dataset != "pointing04") | (photos.tilt.abs() <= 30)].reset_index(
            drop=True
        )
        self.people = pd.factorize(self.photos.person)[0]

    @cached_property
    def faces(self) -> list[Found | None]:
        cache = self.work / f"faces-{self.alignment}.pickle"
        if not cache.exists():
            cache.write_bytes(pickle.dumps(self._align()))
        with cache.open("rb") as file:
            return pickle.load(file)

    def rows(self, wanted: np.ndarray | pd.Series) -> np.ndarray:
        """The numbers of the wanted photos that have a face."""
        return np.flatnonzero(np.asarray(wanted) & [face is not None for face in self.faces])

    def examples(self, rows: np.ndarray, *, refined: bool = False) -> Examples:
        faces = self._refined if refined and self.alignment == "profile" else self.faces
        return Examples([face for row in rows if (face := faces[row])], self.people[rows])

    def marks(self, rotation: int | None, seed: int = 0) -> np.ndarray:
        """The regressors that refine a profile's landmarks, fitted without a rotation's people."""
        rows = self.rows(self.photos.profile & ~held_out(self.photos, rotation))
        marked = zip(self.examples(rows).faces, map(cfp_marks, self.photos.file[rows]), strict=True)
        # A face that was taken to look the other way has nothing to teach.
        usable = [
            (face, points)
            for face, (points, numbers) in marked
            if (face.fit.camera.turn < 0) == (numbers[0] == 0)
        ]
        return fit_profile_marks([face for face, _ in usable], [points for _, points in usable], seed)

    @cached_property
    def rotations_marks(self) -> list[np.ndarray]:
        return [self.marks(rotation) for rotation in range(ROTATIONS)]

    @cached_property
    def _refined(self) -> list[Found | None]:
        """The faces as `alignment.refine` leaves them, by regressors that never saw their person."""
        return [
            face and refined(face, self.rotations_marks[(fold - 1) % ROTATIONS])
            for face, fold in zip(self.faces, self.photos.fold, strict=True)
        ]

    def signatures(self, pipeline: Pipeline, rows: np.ndarray) -> Signatures:
        return signatures_of(pipeline, self.examples(rows, refined=pipeline.spec.alignment.refine).faces)

    def pairs(self, protocol: str) -> pd.DataFrame:
        """The pairs of `lfw`, `cfp-ff` or `cfp-fp`, with `reference` and `probe` as photo numbers."""
        if protocol == "lfw":
            pairs = read_lfw_pairs(self.data / "lfw" / "pairs.txt")
        else:
            pairs = read_cfp_pairs(self.data / "cfp" / "Protocol", protocol[-2:])
        number = pd.Series(self.photos.index, self.photos.name)
        pairs = pairs[pairs.reference.isin(number.index) & pairs.probe.isin(number.index)]
        return pairs.assign(reference=pairs.reference.map(number), probe=pairs.probe.map(number))

    def pair_scores(
        self, pairs: pd.DataFrame, scoring: Scoring, signatures: Signatures, rows: np.ndarray
    ) -> np.ndarray:
        """`signatures` are those of `rows`. A pair with any other photo scores NaN."""
        probe, reference = (pd.Index(rows).get_indexer(pairs[side]) for side in ("probe", "reference"))
        scores = np.full(len(pairs), np.nan, np.float32)
        present = (probe >= 0) & (reference >= 0)
        scores[present] = score_pairs(scoring, signatures[probe[present]], signatures[reference[present]])
        return scores

    def pointing_hits(self, scoring: Scoring, signatures: Signatures, rows: np.ndarray) -> pd.DataFrame:
        """Pointing'04's probes, and in `hit` whether their person ranks first. Absent ones miss."""
        listed = self.photos.iloc[rows]
        gallery = np.flatnonzero((listed.series == 1) & (listed.pan == 0) & (listed.tilt == 0))
        probes = np.flatnonzero(listed.series == 2)
        mates = pd.Index(listed.person.iloc[gallery]).get_indexer(listed.person.iloc[probes])
        ranks = mate_ranks(score_tile(scoring, signatures[probes], signatures[gallery]), mates)
        every = self.photos[self.photos.series == 2]
        return every.assign(hit=every.index.isin(rows[probes[ranks == 1]]))

    def _align(self) -> list[Found | None]:
        pipeline = load_pipeline(
            {"extends": "default", "alignment": {"method": self.alignment, "refine": False}},
            allow_unfitted=True,
        )
        finders = [Extractor(pipeline).finder]
        choice = np.zeros(len(self.photos), int)
        for rotation in range(ROTATIONS if self.alignment == "profile" else 0):
            if not (file := self.work / f"profile-{rotation}.npz").exists():
                raise DfrError(
                    f"{file} is missing. Run dfr_pipelines.retrain with `--steps alignment` first."
                )
            weights = read_stored(file)
            finders.append(Extractor(replace(pipeline, alignment_weights=weights)).finder)
            choice[scored_in(self.photos, rotation) & (self.photos.dataset != "lfw")] = rotation + 1
        faces: list[Found | None] = []
        for file, index in zip(tqdm(self.photos.file, "aligning", mininterval=20), choice, strict=True):
            try:
                faces.append(finders[index].subject(Photo(file.read_bytes()), Annotation()))
            except ImageError:
                faces.append(None)
        return faces
