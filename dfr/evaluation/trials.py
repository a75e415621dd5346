"""What a protocol compared and how it scored. Images are row numbers of the store, never names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dfr.evaluation.curves import lowest_if_missing

# Past this many pairs, a protocol keeps a sample or a histogram.
MOST_PAIRS = 2_000_000
TABLES = ("comparisons", "searches", "development")


@dataclass(frozen=True)
class Trials:
    """
    `comparisons` has `probe`, `reference`, `mated` and `score`, in rising order of score. A protocol with
    folds adds `fold` and that fold's `threshold`. With a `count`, a row stands for that many pairs:
    in a histogram, of images like its `probe` and `reference`; among `pooled` trials, of scores like its own.

    `searches` has `probe`; the `reference`, `score` and `rank` of its own person (-1, −inf and inf for a
    stranger); and `rival` and `rival_score`, the best of the other people.

    `development` holds the comparisons that thresholds come from, where the protocol sets people aside.
    """

    protocol: str
    comparisons: pd.DataFrame
    searches: pd.DataFrame | None = None
    development: pd.DataFrame | None = None
    gallery_size: int | None = None
    unordered: bool = False  # either image of a pair may be called the probe
    pooled: bool = False  # an image stands for its template
    accuracy_rule: str = "eer"  # how the folds' thresholds were chosen
    notes: list[str] = field(default_factory=list)

    @property
    def is_histogram(self) -> bool:
        return "count" in self.comparisons and not self.pooled

    def rows(self) -> np.ndarray:
        """The rows of the images that were compared."""
        tables = [self.comparisons] if self.searches is None else [self.comparisons, self.searches]
        rows = np.unique(
            np.concatenate([table[side].unique() for table in tables for side in ("probe", "reference")])
        )
        return rows[rows >= 0]

    def files(self) -> dict[str, bytes]:
        """The tables as Parquet files, by name."""
        tables = {name: getattr(self, name) for name in TABLES}
        return {f"{name}.parquet": t.to_parquet(index=False) for name, t in tables.items() if t is not None}

    def facts(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in TABLES}


def comparison_table(
    probe: np.ndarray, reference: np.ndarray, mated: np.ndarray, score: np.ndarray, **more: np.ndarray
) -> pd.DataFrame:
    columns = {
        "probe": np.asarray(probe, np.int32),
        "reference": np.asarray(reference, np.int32),
        "mated": np.asarray(mated, bool),
        "score": lowest_if_missing(score).astype(float),
        **more,
    }
    order = np.argsort(columns["score"], kind="stable")
    return pd.DataFrame({name: values[order] for name, values in columns.items()})
