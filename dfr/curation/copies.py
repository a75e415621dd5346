"""Copies of one photo: the same file, or a face that scores almost as itself and has the same landmarks."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dfr.jobs.match.plan import block_faces, read_signatures
from dfr.matching.blocks import spans
from dfr.matching.chance import pose_pair
from dfr.matching.tiles import score_pairs
from dfr.store.reading import Store

# Likeness runs from 0 for strangers to 1 for the very same image. An embedding is trained to make all
# photos of a person alike, so it needs more.
PATCH_LIKENESS, EMBEDDING_LIKENESS = 0.75, 0.9
LANDMARK_DISTANCE = 0.04  # root mean square, as a share of the landmarks' own spread
_PAIRS_AT_ONCE = 16384
_LISTED = ["group", "keep", "likeness", "path", "subject", "face_size", "sharpness", "image"]


class Copies:
    """Among the images of `table`, which are numbered from 0 and whose column `image` is the store's row."""

    def __init__(self, store: Store, table: pd.DataFrame, centres: np.ndarray) -> None:
        """`centres` are the strangers' median scores for each `pose_pair`."""
        self._store, self._table, self._centres = store, table, centres
        self._rows = table["image"].to_numpy()
        embedding = all(part.patches == 1 for part in store.scoring.parts)
        self._least_likeness = EMBEDDING_LIKENESS if embedding else PATCH_LIKENESS
        # With a prior or a calibration, not even an exact copy scores 1.
        self.own_score = self._scores(table.index.to_numpy(), table.index.to_numpy())

    def groups(self, score: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
        """A number for each image, the same for those that a chain of copies links."""
        images = self._table.index.to_numpy()
        first, rank = np.nonzero(self._likeness(score, images[:, None], neighbour) >= self._least_likeness)
        second = neighbour[first, rank]
        same = self._same_landmarks(first, second)
        hashes = self._table["content_hash"][self._table["content_hash"] != ""]
        boxes = np.nan_to_num(self._store.read("box", self._rows[hashes.index]))
        originals = hashes.index.to_series().groupby([hashes, *boxes.T], sort=False).transform("first")
        ends = np.r_[first[same], hashes.index], np.r_[second[same], originals.to_numpy(int)]
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(images), len(images)))
        return connected_components(links, directed=False)[1]

    def listed(self, groups: np.ndarray, doubted: np.ndarray) -> pd.DataFrame:
        """Each group keeps its largest face, then its sharpest, among those whose label is not in doubt."""
        table = self._table.assign(
            group=groups, doubted=doubted, size=np.log(self._table["face_size"]).round(1)
        )
        table = table[table["group"].duplicated(keep=False)]
        table = table.sort_values(
            ["group", "doubted", "size", "sharpness"], ascending=[True, True, False, False]
        )
        images = table.index.to_numpy()
        kept = table.index.to_series().groupby(table["group"]).transform("first").to_numpy(int)
        likeness = self._likeness(self._scores(images, kept), images, kept)
        table = table.assign(keep=images == kept, likeness=likeness.astype(float).round(3))
        # A chain of links, as through a video's frames, can end far from the image that is kept.
        same = self._same_landmarks(images, kept)
        table = table[same & ~(likeness < self._least_likeness)]
        table = table[table["group"].duplicated(keep=False)]
        return table.assign(group=pd.factorize(table["group"])[0] + 1)[_LISTED].reset_index(drop=True)

    def _likeness(self, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        yaw = self._table["yaw"].to_numpy()
        centre = self._centres[pose_pair(yaw[first], yaw[second])]
        with np.errstate(divide="ignore", invalid="ignore"):
            return (scores - centre) / ((self.own_score[first] + self.own_score[second]) / 2 - centre)

    def _scores(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scores = np.empty(len(first), np.float32)
        for span in spans(len(first), max(block_faces(self._store.scoring) // 4, 1)):
            ours = theirs = read_signatures(self._store, self._rows[first[span]])
            if not np.array_equal(first[span], second[span]):
                theirs = read_signatures(self._store, self._rows[second[span]])
            scores[span] = score_pairs(self._store.scoring, ours, theirs)
        return scores

    def _same_landmarks(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Apart from place and size. Unknown landmarks, as of imported vectors, do not differ."""
        # Read once, since a block of pairs may touch every chunk.
        images, places = np.unique(np.r_[first, second], return_inverse=True)
        points = self._store.read("landmarks", self._rows[images])
        points -= points.mean(axis=1, keepdims=True)
        points /= np.linalg.norm(points, axis=(1, 2), keepdims=True)
        same = np.zeros(len(first), bool)
        for span in spans(len(first), _PAIRS_AT_ONCE):
            ours, theirs = points[places.reshape(2, -1)[:, span]]
            same[span] = ~(np.linalg.norm(ours - theirs, axis=(1, 2)) > LANDMARK_DISTANCE)
        return same
