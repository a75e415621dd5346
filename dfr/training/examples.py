"""The faces that stages learn from, and work on each of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dfr.errors import DfrError
from dfr.execution.pool import Pool
from dfr.geometry.lifting import Lifted
from dfr.matching.scoring import Patches
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.progress import progress

_BATCH = 16


class Examples(NamedTuple):
    faces: Sequence[Found]
    people: np.ndarray  # a number per face; an unlabelled face is a person of its own
    pool: Pool | None = None

    def select(self, rows: np.ndarray) -> "Examples":
        return Examples([self.faces[row] for row in rows], self.people[rows], self.pool)

    def sample(self, count: int, rng: np.random.Generator) -> "Examples":
        return self.select(np.sort(rng.permutation(len(self.faces))[:count]))

    def each[Result](
        self, pipeline: Pipeline, function: Callable[[Extractor, Found], Result]
    ) -> list[Result]:
        """`function(extractor, face)` for each face, in order, on the pool if there is one."""
        return each_face(pipeline, function, self.faces, self.pool)


class TooLittleDataError(DfrError):
    """The message says what is needed, and what there is."""


def each_face[Result](
    pipeline: Pipeline,
    function: Callable[[Extractor, Found], Result],
    faces: Sequence[Found],
    pool: Pool | None,
) -> list[Result]:
    if pool is None:
        return _on_batch(function, Extractor(pipeline), (0, faces))
    batches = ((start, faces[start : start + _BATCH]) for start in range(0, len(faces), _BATCH))
    done = {}
    with progress(len(faces), "describing", "face") as bar:
        for (start, _), results in pool.map(
            partial(_on_batch, function), batches, setup=partial(Extractor, pipeline)
        ):
            done[start] = results
            bar.update(len(results))
    return [result for start in sorted(done) for result in done[start]]


def image_of(extractor: Extractor, found: Found) -> Lifted:
    """The image that descriptors see, without its `points`, which are large."""
    return extractor.image(found, extractor.reconstruct(found))._replace(points=np.empty(0))


def describe_all(pipeline: Pipeline, part: str, faces: Sequence[Found], pool: Pool | None = None) -> Patches:
    """One part of every face, before its projection."""
    return Patches(
        *map(np.stack, zip(*each_face(pipeline, partial(describe_face, part), faces, pool), strict=True))
    )


def groups_of(people: np.ndarray) -> list[np.ndarray]:
    """The rows of each person who has two faces or more."""
    order = np.argsort(people, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(people[order])) + 1) if len(rows) > 1]


def describe_face(part: str, extractor: Extractor, found: Found) -> Patches:
    fit = extractor.reconstruct(found)
    vectors, weights = extractor.describe(part, extractor.image(found, fit), fit)
    return Patches(vectors.astype(np.float16), weights)


def _on_batch(function: Callable, extractor: Extractor, batch: tuple[int, Sequence[Found]]) -> list:
    return [function(extractor, found) for found in batch[1]]
