"""Copies of one photo. Signatures and landmarks suggest pairs, and their pixels decide."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dfr.curation.originals import preference
from dfr.datasets.photos import file_of
from dfr.execution.choice import Execution
from dfr.geometry.overlay import MOST_LANDMARK_DISTANCE, Picture, as_copies, landmark_distances
from dfr.jobs.match.plan import block_faces, read_signatures
from dfr.jobs.stored_faces import StoredFace, stored_faces
from dfr.matching.blocks import spans
from dfr.matching.chance import pose_pair
from dfr.matching.tiles import score_pairs
from dfr.progress import progress
from dfr.status import ImageError
from dfr.store.reading import Store

# Likeness runs from 0 for strangers to 1 for the very same image. An embedding is trained to make all
# photos of a person alike, so it needs more. From these on, a pair is probably a copy, pixels unseen.
PATCH_LIKENESS, EMBEDDING_LIKENESS = 0.75, 0.9
_WORTH_A_LOOK = 0.15  # how far below them pixels are still compared
_SAME_SIGNATURE = 0.9999
_LANDMARKS_UNSEEN = 0.04  # the landmark distance of a probable copy
_PAIRS_AT_ONCE, _PAIRS_IN_TASK, _SECONDS_PER_PAIR = 16384, 64, 0.005
_LISTED = [
    "group",
    "keep",
    "clear",
    "change",
    "likeness",
    "path",
    "subject",
    "face_size",
    "sharpness",
    "image",
]


class Faces:
    """Some rows of a store, numbered from 0. `table` has the row of each in the column `image`."""

    def __init__(self, store: Store, rows: np.ndarray) -> None:
        names = ("path", "subject", "content_hash", "status", "yaw", "face_size", "sharpness", "quality")
        self.store, self.rows, self.table = store, rows, store.table(names, rows).reset_index()
        self.yaw = self.table["yaw"].to_numpy()
        # With a prior or a calibration, not even an exact copy scores 1.
        self.own_score = self.scores(np.arange(len(rows)), np.arange(len(rows)))

    def scores(self, first: np.ndarray, second: np.ndarray, others: "Faces | None" = None) -> np.ndarray:
        """Of pairs of images. `second` may be among `others`."""
        scores, others = np.empty(len(first), np.float32), others or self
        for span in spans(len(first), max(block_faces(self.store.scoring) // 4, 1)):
            ours = theirs = read_signatures(self.store, self.rows[first[span]])
            if others is not self or not np.array_equal(first[span], second[span]):
                theirs = read_signatures(others.store, others.rows[second[span]])
            scores[span] = score_pairs(self.store.scoring, ours, theirs)
        return scores

    def files(self) -> pd.Series:
        """The same number for one face in identical files, and -1 for a file that was not read."""
        boxes = np.nan_to_num(self.store.read("box", self.rows))
        hashes = self.table["content_hash"]
        fragments = [path[len(file_of(path)) :] for path in self.table["path"].tolist()]
        return hashes.groupby([hashes + fragments, *boxes.T], sort=False).ngroup().where(hashes != "", -1)

    def sightings(self, copies: np.ndarray) -> np.ndarray:
        """The numbers of groups of `copies`, with one number for all the frames of a clip."""
        clips = self.store.clips(self.rows)
        return np.where(clips != 0, pd.Series(copies).groupby(clips).transform("min"), copies)

    def stored(self, images: np.ndarray) -> list[StoredFace | None]:
        """None where the store does not know the photo, as for imported vectors."""
        if not self.store.attrs["sources"]:
            return [None] * len(images)
        wanted, places = np.unique(images, return_inverse=True)
        faces = [face for some in stored_faces(self.store, self.rows[wanted], len(wanted)) for face in some]
        return [faces[place] if np.isfinite(faces[place].landmarks).all() else None for place in places]


def likeness_of(
    scores: np.ndarray, ours: Faces, first: np.ndarray, theirs: Faces, second: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """`centres` are the strangers' median scores for each `pose_pair`."""
    centre = centres[pose_pair(ours.yaw[first], theirs.yaw[second])]
    with np.errstate(divide="ignore", invalid="ignore"):
        return (scores - centre) / ((ours.own_score[first] + theirs.own_score[second]) / 2 - centre)


def find_copies(
    ours: Faces, theirs: Faces, likeness: np.ndarray, neighbour: np.ndarray, execution: Execution
) -> pd.DataFrame:
    """Pairs of `first` among ours and `second` among theirs. One is not `clear` if a photo cannot be read."""
    probable = _probable_likeness(ours.store)
    first, rank = np.nonzero(likeness >= probable - _WORTH_A_LOOK)
    pairs = pd.DataFrame(
        {"first": first, "second": neighbour[first, rank], "likeness": likeness[first, rank]}
    )
    if ours is theirs:
        pairs[["first", "second"]] = np.sort(pairs[["first", "second"]], axis=1)
        pairs = pairs.drop_duplicates(["first", "second"]).sort_values("first", ignore_index=True)
    distance, same = np.zeros(len(pairs)), np.zeros(len(pairs))

    def tasks() -> Iterator[tuple[np.ndarray, list, list]]:
        for span in spans(len(pairs), _PAIRS_AT_ONCE):
            ends = (ours, pairs["first"].to_numpy()[span]), (theirs, pairs["second"].to_numpy()[span])
            points = (faces.store.read("landmarks", faces.rows[images]) for faces, images in ends)
            distance[span] = np.nan_to_num(landmark_distances(*points).min(axis=0))
            near = np.flatnonzero(distance[span] <= MOST_LANDMARK_DISTANCE)
            bar.update(len(distance[span]) - len(near))
            if len(near):
                one, other = (faces.stored(images[near]) for faces, images in ends)
                yield from (
                    (span.start + near[n], one[n], other[n]) for n in spans(len(near), _PAIRS_IN_TASK)
                )

    with (
        execution.pool(seconds=len(pairs) * _SECONDS_PER_PAIR, needs=_roots(ours) + _roots(theirs)) as pool,
        progress(len(pairs), "comparing pixels") as bar,
    ):
        for (places, *_), found in pool.map(_compare_pixels, tasks()):
            same[places] = found
            bar.update(len(places))
    unseen = np.isnan(same) & (pairs["likeness"] >= probable) & (distance <= _LANDMARKS_UNSEEN)
    clear = (same == 1) | (unseen & (pairs["likeness"] >= _SAME_SIGNATURE))
    return pairs.assign(clear=clear)[clear | unseen]


def copy_groups(faces: Faces, pairs: pd.DataFrame) -> np.ndarray:
    """A number for each image, the same for those that a chain of copies links."""
    files = faces.files().loc[lambda own: own >= 0]
    firsts = files.index.to_series().groupby(files).transform("first").to_numpy(int)
    ends = np.r_[pairs["first"], files.index], np.r_[pairs["second"], firsts]
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(faces.rows),) * 2)
    return connected_components(links, directed=False)[1]


def list_copies(
    faces: Faces, groups: np.ndarray, doubted: np.ndarray, centres: np.ndarray, execution: Execution
) -> pd.DataFrame:
    """Each group keeps the file that the others were made from, among those that are not `doubted`."""
    table = faces.table.assign(group=groups, doubted=doubted, file=faces.files())
    table = table[table["group"].duplicated(keep=False)]
    # This order decides where pixels cannot. A copy's name tends to be the longer, as in "photo (1).jpg".
    table = table.assign(size=-np.log(table["face_size"]).round(1), name=table["path"].str.len())
    table = table.sort_values(["group", "doubted", "size", "name"])
    members = list(table.groupby("group").indices.values())
    images, changes, kept = table.index.to_numpy(), np.full(len(table), None), np.zeros(len(table), int)
    doubts, files = table["doubted"].to_numpy(), table["file"].to_numpy()

    def tasks() -> Iterator[tuple[np.ndarray, list[_Member]]]:
        for span in spans(len(members), _PAIRS_AT_ONCE):
            stored = iter(faces.stored(images[np.concatenate(members[span])]))
            for own in members[span]:
                yield own, [_Member(next(stored), files[place], doubts[place]) for place in own]

    with execution.pool(seconds=5 * len(table) * _SECONDS_PER_PAIR, needs=_roots(faces)) as pool:
        for (own, _), (best, found) in pool.map(_choose_original, tasks()):
            kept[own], changes[own] = images[own[best]], found
    likeness = likeness_of(faces.scores(images, kept), faces, images, faces, kept, centres)
    unseen = changes == _UNSEEN
    table = table.assign(
        keep=images == kept,
        clear=~unseen | (likeness >= _SAME_SIGNATURE),
        change=changes,
        likeness=likeness.astype(float).round(3),
    )
    # A chain of links, as through a video's frames, can end far from the image that is kept.
    is_far = pd.isna(changes) | (unseen & (likeness < _probable_likeness(faces.store)))
    far = table[is_far & (table["file"] >= 0)]
    again = far["file"].duplicated()
    far = far.assign(
        group=-1 - far["file"], keep=~again, clear=True, change=np.where(again, _SAME_FILE, ""), likeness=1.0
    )
    table = pd.concat([table[~is_far], far]).sort_values(["group", "keep"], ascending=[True, False])
    table = table[table["group"].duplicated(keep=False)]
    return table.assign(group=pd.factorize(table["group"])[0] + 1)[_LISTED].reset_index(drop=True)


class _Member(NamedTuple):
    face: StoredFace | None
    file: int
    doubted: bool


_SAME_FILE, _UNSEEN = "the same file", "pixels not compared"


def _compare_pixels(_: None, task: tuple[np.ndarray, list, list]) -> list[float]:
    """For each pair 1 if it is a copy, 0 if not, or NaN if a photo cannot be read."""
    picture, found = _picture_reader(), []
    for first, second in zip(*task[1:], strict=True):
        if first and second and first.content_hash == second.content_hash != "":
            found.append(float(np.abs(first.landmarks - second.landmarks).max() < 1))
        elif (ours := picture(first)) and (theirs := picture(second)):
            found.append(float(as_copies(ours, theirs) is not None))
        else:
            found.append(np.nan)
    return found


def _choose_original(_: None, task: tuple[np.ndarray, list[_Member]]) -> tuple[int, list[str | None]]:
    """The place of the member to keep, and how each differs from it. None for one that is no copy of it."""
    members, picture = task[1], _picture_reader()

    @lru_cache
    def judged(first: int, second: int) -> tuple[int, str | None]:
        one, other = members[first], members[second]
        if one.file == other.file >= 0:
            return 0, _SAME_FILE
        ours, theirs = picture(one.face), picture(other.face)
        if not (ours and theirs):
            return bool(ours) - bool(theirs), _UNSEEN
        if not (fit := as_copies(ours, theirs)):
            return 0, None
        sign, change = preference(ours, theirs, fit.to_second)
        return sign, "mirrored" if fit.is_mirrored else change

    best, changes = 0, {}
    for place in range(1, len(members)):
        if members[place].doubted <= members[best].doubted and judged(best, place)[0] < 0:
            best, changes = place, {best: judged(best, place)[1]}
    changes[best] = ""
    for place in set(range(len(members))) - set(changes):
        sign, change = judged(best, place)
        changes[place] = "under a doubtful name" if change and sign < 0 and members[place].doubted else change
    return best, [changes[place] for place in range(len(members))]


def _picture_reader() -> Callable[[StoredFace | None], Picture | None]:
    """Remembers the last few, since one photo is in several pairs."""
    faces: dict[tuple, StoredFace] = {}

    @lru_cache(8)
    def read(key: tuple) -> Picture | None:
        try:
            picture = Picture(faces[key].photo(), faces[key].landmarks)
            return picture if picture.grey else None
        except OSError, ImageError:
            return None

    def picture(face: StoredFace | None) -> Picture | None:
        if face is None:
            return None
        faces[face.row, face.file] = face
        return read((face.row, face.file))

    return picture


def _probable_likeness(store: Store) -> float:
    return EMBEDDING_LIKENESS if all(part.patches == 1 for part in store.scoring.parts) else PATCH_LIKENESS


def _roots(faces: Faces) -> list[str]:
    return [source["root"] for source in faces.store.attrs["sources"]]
