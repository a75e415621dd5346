"""`dfr.search`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dfr.datasets.query import FaceUsed, PhotoInput, find_faces
from dfr.errors import DfrError, UsageError
from dfr.jobs.search import Answer, Gallery, best_places, score_store
from dfr.jobs.store_pipeline import pipeline_of
from dfr.jobs.strangers import store_bounds
from dfr.keywords import ModelLike, PipelineLike
from dfr.matching.people import Fusion, check_fusion
from dfr.matching.tiles import Signatures
from dfr.matching.verdicts import GOOD_FRONTAL, Basis, Bounds, describe_rule
from dfr.pipeline.bounds import pipeline_bounds
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import Pipeline
from dfr.status import Status
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection
from dfr.words import printable


@dataclass(frozen=True, repr=False)
class Search:
    """`matches` has the columns face, rank, image (the store's row), score, match, subject, path and yaw.

    `face` counts from 0 in `faces`. `answers` has one entry per face, or none for a store without subjects.
    `match` is True, False, or None for undecided. `threshold`, its `false_match_rate` and its `basis` are
    those of one pair of good frontal faces; each pair is judged by those of its own poses.
    """

    faces: list[FaceUsed]
    answers: list[Answer]
    matches: pd.DataFrame
    threshold: float | None
    false_match_rate: float | None
    searched: int
    basis: str
    selection: str

    @property
    def threshold_estimated(self) -> bool:
        return self.basis == "estimated"

    @property
    def summary(self) -> str:
        rule = describe_rule(self.threshold, None, self.false_match_rate, self.basis)
        if self.basis != "chosen":
            rule = f"For one pair of good frontal faces: {rule[0].lower()}{rule[1:]}"
        if self.basis not in ("chosen", "store"):
            rule += " The store has too few such strangers to set its own threshold."
        return f"{self.selection} Searched {self.searched:,} faces. {rule}".lstrip()

    def __repr__(self) -> str:
        lines = [self.summary]
        for number, face in enumerate(self.faces):
            lines += ["", str(face)]
            if self.answers:
                lines.append(f"  {self.answers[number]}")
            for found in self.matches[self.matches["face"] == number].itertuples():
                name = f"  ({printable(found.subject)})" if found.subject else ""
                verdict = "match" if found.match else ""
                lines.append(f"{found.rank:5} {found.score:7.3f}  {verdict:5}  {printable(found.path)}{name}")
        return "\n".join(lines)


def search(
    store: StoreLike,
    photo: PhotoInput,
    *,
    top_k: int = 10,
    every_face: bool = False,
    aligned: bool = False,
    fusion: Fusion = "mean",
    threshold: float | None = None,
    where: str | None = None,
    limit: int | None = None,
    pipeline: PipelineLike | None = None,
    model: ModelLike | None = None,
) -> Search:
    """Find the images most like a photo's subject, or each of its faces, and name the person or "unknown".

    A person's images are fused by their visibility-weighted `mean`, or by the `max` score. The store's own
    strangers set the thresholds, for each pose, and a name needs a higher score the larger the store is. Your
    own `threshold` is used as it is. The store's own pipeline reads the photo; give `pipeline` or `model`
    if its files have moved, or if it runs your own code. With `aligned`, the photo is a network's crop.

    >>> found = dfr.search(run, photos / "synthetic-002/02_yaw+00.jpg", where="label_yaw != 0", top_k=3)
    >>> found.matches["subject"].tolist()
    ['synthetic-002', 'synthetic-002', 'synthetic-002']
    """
    check_fusion(fusion)
    if top_k < 1:
        raise UsageError(f"top_k must be at least 1, not {top_k}.")
    opened = Store.of(store)
    selection = Selection.of_photos(opened, where, limit)
    rows = selection.rows[opened.status[selection.rows] == Status.OK]
    if not len(rows):
        raise DfrError(f"{opened.url} has no face to search among{f' where {where}' if where else ''}.")
    loaded = pipeline_of(opened, pipeline, model)
    bounds = _bounds(opened, rows, loaded) if threshold is None else Bounds.chosen(threshold)
    faces, used = zip(
        *find_faces(Extractor(loaded), photo, every_face=every_face, aligned=aligned), strict=True
    )
    signatures, gallery = Signatures.of_faces(faces), Gallery(opened, rows, bounds)
    answers, tables = [], []
    for face, scores in enumerate(score_store(opened, rows, signatures)):
        seen, places = used[face].conditions, best_places(scores, top_k)
        answer = gallery.name(signatures[[face]], seen, scores, fusion)
        answers += [answer] if answer else []
        listed = {"face": face, "rank": np.arange(len(places)) + 1, "image": rows[places]}
        judged = {"score": scores[places], "match": gallery.matches(seen, scores, places, answer)}
        tables.append(pd.DataFrame(listed | judged))
    matches = pd.concat(tables, ignore_index=True)
    for name in ("subject", "path", "yaw"):
        matches[name] = opened.read(name, matches["image"].to_numpy())
    decision = bounds.threshold_of(GOOD_FRONTAL), bounds.rate_of(GOOD_FRONTAL)
    basis = Basis(bounds.basis[GOOD_FRONTAL]).name.lower()
    return Search(list(used), answers, matches, *decision, len(rows), basis, selection.text)


def _bounds(store: Store, rows: np.ndarray, pipeline: Pipeline) -> Bounds:
    """A person's photo from elsewhere can score far lower than the store's own photos of one person do."""
    own = store_bounds(store, rows, pipeline)
    return replace(own, different=np.minimum(own.different, pipeline_bounds(pipeline).different))
