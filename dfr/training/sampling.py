"""A bounded, seeded sample of a source's images, and their faces."""

import logging
from functools import partial

import numpy as np
import pandas as pd

from dfr.datasets.annotated import BOX, LANDMARKS, parse_annotation
from dfr.datasets.photos import Origin, is_clip
from dfr.datasets.shards import list_shard
from dfr.datasets.sources import Source, typed_labels
from dfr.datasets.where import select
from dfr.execution.pool import Pool
from dfr.faces.crops import Region
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.progress import progress
from dfr.status import ImageError
from dfr.words import count

_PER_PERSON = 10  # images, unless there are too few people to fill the sample
_LISTED_PER_SAMPLED = 5  # images of tar shards
_REACH = 224  # pixels of a region, from the face's centre; the face spans 190 at most
_BATCH = 8


def list_images(
    source: Source, where: str | None, limit: int | None, size: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The selected images. Of tar shards, only as many are opened, at random, as the sample calls for."""
    tables = [source.table.iloc[select(source.table, where)]] if len(source.table) else []
    listed = 0
    for shard in rng.permutation(len(source.shards)):
        if listed >= _LISTED_PER_SAMPLED * size:
            break
        members, _ = list_shard(source.root, source.shards[shard])
        if members := [member for member in members if not member.error]:
            table = typed_labels(pd.DataFrame([member.labels for member in members]).fillna(""))
            table[["tar_offset", "tar_size"]] = [(member.offset, member.size) for member in members]
            tables.append(table.iloc[select(table, where)])
            listed += len(tables[-1])
    blanks = {"path": "", "subject": "", BOX: "", LANDMARKS: "", "tar_offset": 0, "tar_size": 0}
    table = pd.concat(tables or [source.table], ignore_index=True)
    if (clips := table.path.map(is_clip).astype(bool)).any():
        logging.getLogger("dfr").warning(
            "Passed over %s. To fit on frames, extract them and name the file of `dfr export manifest`.",
            count(int(clips.sum()), "clip"),
        )
    table = table[~clips][:limit].reset_index(drop=True)
    return table.assign(**{name: table[name].fillna(b) if name in table else b for name, b in blanks.items()})


def number_people(subjects: pd.Series) -> np.ndarray:
    """An image without a subject is a person of its own."""
    people = pd.factorize(subjects)[0]
    return np.where(subjects == "", len(people) + np.arange(len(people)), people)


def sample_rows(
    people: np.ndarray, size: int, rng: np.random.Generator, *, repeats_first: bool
) -> np.ndarray:
    """At most `size` rows, person by person, so that labels still pair up and nobody dominates."""
    if len(people) <= size:
        return np.arange(len(people))
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    shuffled = rng.permutation(len(people))
    place = pd.Series(person[shuffled]).groupby(person[shuffled]).cumcount().to_numpy()
    rows = shuffled[place <= max(_PER_PERSON - 1, np.partition(place, size - 1)[size - 1])]
    turn = rng.random(len(counts)) + repeats_first * (counts == 1)
    return np.sort(rows[np.argsort(turn[person[rows]], kind="stable")[:size]])


def find_faces(pipeline: Pipeline, root: str, images: pd.DataFrame, pool: Pool) -> list[Found | None]:
    """Each image's subject, or None if it has none or cannot be read."""
    cells = list(
        images[["path", "tar_offset", "tar_size", BOX, LANDMARKS]].itertuples(index=False, name=None)
    )
    batches = ((start, cells[start : start + _BATCH]) for start in range(0, len(cells), _BATCH))
    faces: list[Found | None] = [None] * len(cells)
    with progress(len(cells), "finding faces") as bar:
        for (start, _), found in pool.map(partial(_find, root), batches, setup=partial(Extractor, pipeline)):
            faces[start : start + len(found)] = found
            bar.update(len(found))
    return faces


def _find(root: str, extractor: Extractor, batch: tuple[int, list[tuple]]) -> list[Found | None]:
    faces: list[Found | None] = []
    for path, offset, size, box, landmarks in batch[1]:
        try:
            photo = Origin(root, path, int(offset), int(size)).picture()
            faces.append(_trimmed(extractor.finder.subject(photo, parse_annotation(box, landmarks))))
        except OSError, ImageError:
            faces.append(None)
    return faces


def _trimmed(found: Found) -> Found:
    """Without the rest of the photo, which a small face's region still holds."""
    pixels, origin, step = found.region
    centre = found.region.locate(found.landmarks.mean(axis=0)).astype(int)
    left, top = np.clip(centre - _REACH, 0, np.subtract(pixels.shape[1::-1], 1))
    kept = pixels[top : top + 2 * _REACH, left : left + 2 * _REACH].copy()
    return found._replace(region=Region(kept, origin + step * (left, top), step))
