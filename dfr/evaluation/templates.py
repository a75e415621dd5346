"""Templates: several images of one person, pooled into one signature as IJB-B and IJB-C do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict
from scipy import sparse

from dfr.errors import DfrError
from dfr.evaluation.images import CLIP, Images
from dfr.evaluation.runs import Run
from dfr.matching.blocks import spans, value_count
from dfr.matching.scoring import Patches
from dfr.matching.tiles import Signatures
from dfr.status import Status

COLUMN = "template"
NOTE = "Templates are compared. Each is named by its most frontal image, and counted at that image's pose."
_READ_VALUES = 8_000_000


class Pooling(BaseModel):
    """Columns: which images make a template, which of those are frames of one clip, and what each weighs."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    by: str = COLUMN
    media: str | None = None
    weight: str | None = None

    @classmethod
    def usual(cls, table: pd.DataFrame) -> "Pooling":
        """By the columns of IJB, as far as the images have them."""
        columns = {"media": "media", "weight": "detector_score"}
        return cls(**{key: name for key, name in columns.items() if name in table})


@dataclass(frozen=True)
class Templates:
    """`number` has each row's template, or -1. `rows` has the image that stands for each template."""

    number: np.ndarray
    rows: np.ndarray
    media: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, images: Images, pooling: Pooling, within: np.ndarray | None = None) -> "Templates":
        """No template spans two values of `within`, and -1 there leaves an image out."""
        table = images.table
        if absent := [name for name in dict(pooling).values() if name is not None and name not in table]:
            raise DfrError(f"Templates need the column {absent[0]!r}. There are {', '.join(table.columns)}.")
        within = np.zeros(len(table), int) if within is None else within
        rows = images.in_order(within >= 0)
        number, media = np.full((2, len(table)), -1)
        number[rows] = _split(within[rows], table[pooling.by].iloc[rows])
        media[rows] = (
            _split(number[rows], table[pooling.media].iloc[rows]) if pooling.media else range(len(rows))
        )
        if not pooling.media and images.clip.any():
            media[rows] = _split(number[rows], table[CLIP].iloc[rows])
        labelled = rows[images.person[rows] >= 0]
        mixed = pd.Series(images.person[labelled]).groupby(number[labelled]).transform("nunique") > 1
        if mixed.any():
            name = table[pooling.by].iloc[labelled[mixed.argmax()]]
            raise DfrError(f"The template {str(name)!r} holds two people. Give each template its own name.")
        weight = np.ones(len(table))
        if pooling.weight:
            weight = pd.to_numeric(table[pooling.weight], errors="coerce").to_numpy(float)
            if len(bad := rows[images.acquired[rows] & ~(weight[rows] >= 0)]):
                raise DfrError(f"{table['path'].iloc[bad[0]]} needs a {pooling.weight} of 0 or more.")
        rows = images.most_frontal_first(rows, number)
        return cls(number, rows[np.unique(number[rows], return_index=True)[1]], media, np.nan_to_num(weight))

    def pool(self, run: Run) -> "PooledRun":
        """The mean of each template's media, where a medium is the mean of its weighted images.

        Vectors keep their lengths, which in many networks tell of quality. Those of 8 bits have none.
        """
        scoring, size = run.store.scoring, len(self.rows)
        rows = np.flatnonzero((self.number >= 0) & (run.read("status", Status.ERASED) == Status.OK))
        rows = rows[np.argsort(run.own_rows(rows), kind="stable")]
        share = self.weight[rows] / np.bincount(self.media[rows])[self.media[rows]]
        sums = {part.name: np.zeros((size, part.patches, part.length), np.float32) for part in scoring.parts}
        totals = {part.name: np.zeros((size, part.patches), np.float32) for part in scoring.parts}
        best = {name: np.zeros_like(total) for name, total in totals.items()}
        for span in spans(len(rows), _READ_VALUES // value_count(scoring) + 1):
            signatures, number = run.store.signatures(run.own_rows(rows[span])), self.number[rows[span]]
            present, line = np.unique(number, return_inverse=True)
            for part in scoring.parts:
                vectors, visible = signatures[part.name]
                vectors, weights = vectors.astype(np.float32, copy=False), visible * share[span, None]
                np.add.at(totals[part.name], number, weights.astype(np.float32))
                np.maximum.at(best[part.name], number, visible * (weights > 0))
                if part.dtype == "int8" and part.metric == "cosine":
                    weights /= np.maximum(np.linalg.norm(vectors, axis=-1), 1)
                for patch, column in enumerate(weights.T.astype(np.float32)):
                    members = sparse.csr_array((column, (line, np.arange(len(line)))))
                    sums[part.name][present, patch] += members @ vectors[:, patch]
        parts = {
            name: Patches(sums[name] / np.where(total > 0, total, 1)[..., None], best[name])
            for name, total in totals.items()
        }
        pooled = Signatures(parts, run.read("yaw", np.nan)[self.rows])
        return PooledRun(run.name, run.store, run.rows, pooled=pooled, number=self.number)


@dataclass(frozen=True, kw_only=True)
class PooledRun(Run):
    """A run in which each image has its template's signature."""

    pooled: Signatures
    number: np.ndarray

    def signatures(self, rows: np.ndarray) -> Signatures:
        return self.pooled[self.number[rows]]


def _split(groups: np.ndarray, values: pd.Series) -> np.ndarray:
    """Numbers from 0 for each value within each group. An image without a value is alone."""
    codes = pd.factorize(values.mask(values == ""))[0]
    codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    return np.asarray(pd.factorize(groups.astype(np.int64) * 2 * len(codes) + codes)[0])
