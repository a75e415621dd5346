"""A window on the matrix of all scores, reduced to a picture's worth of cells without computing the rest."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from dfr.errors import UsageError
from dfr.evaluation.images import Images
from dfr.evaluation.runs import Run
from dfr.matching.blocks import BlockPair, value_count
from dfr.store.schema import signature_names

Order = Literal["subject", "pose"]
MOST_CELLS = 256
_MOST_FACES = 1024
_MOST_VALUES = 2_000_000  # of signatures, on each side
_MOST_CHUNKS = 48  # read for each side


class Side(NamedTuple):
    """`edges` are the cells' bounds as places in the order. `rows` has a store row from each cell."""

    edges: np.ndarray
    rows: np.ndarray


class Window(NamedTuple):
    """Mean scores per cell, NaN where there is none. If `sampled`, of evenly spread faces only.

    With `single_pairs`, each cell is the score of the one pair that its sides' `rows` name.
    """

    scores: np.ndarray
    probes: Side
    gallery: Side
    sampled: bool
    single_pairs: bool

    def table(self) -> pd.DataFrame:
        """A line per cell: a pair's store rows and score, or a block's places in the order and its mean."""
        down, across = (cells.ravel() for cells in np.indices(self.scores.shape))
        sides = {"probe": (self.probes, down), "gallery": (self.gallery, across)}
        if self.single_pairs:
            columns = {name: side.rows[cells] for name, (side, cells) in sides.items()}
            return pd.DataFrame(columns).assign(score=self.scores.ravel())
        columns = {}
        for name, (side, cells) in sides.items():
            columns |= {
                f"{name}_first_place": side.edges[cells],
                f"{name}_last_place": side.edges[cells + 1] - 1,
            }
        return pd.DataFrame(columns | {"mean_score" + "_of_a_sample" * self.sampled: self.scores.ravel()})


def order_rows(images: Images, order: Order) -> np.ndarray:
    """The rows with a face: by subject and then yaw, or by yaw and then subject."""
    if order not in get_args(Order):
        raise UsageError(f"The order is {order!r}. Choose from: {', '.join(get_args(Order))}.")
    rows = np.flatnonzero(images.selected & images.acquired)
    keys = images.yaw[rows], images.person[rows]
    return rows[np.lexsort(keys if order == "subject" else keys[::-1])]


def window(run: Run, ordered: np.ndarray, probes: range, gallery: range) -> Window:
    places = [_affordable(run, ordered, span) for span in (probes, gallery)]
    down, across = (ordered[chosen] for chosen in places)
    ours = run.signatures(down)
    theirs = ours if probes == gallery else run.signatures(across)
    clips = run.store.clips(down), run.store.clips(across)
    scores = BlockPair(run.store.scoring, ours, theirs, down, across, clips=clips).dense()
    scores[down[:, None] == across] = np.nan
    starts = [np.arange(cells := min(len(p), MOST_CELLS)) * len(p) // cells for p in places]
    sums, counts = (
        np.add.reduceat(np.add.reduceat(values, starts[0], 0), starts[1], 1)
        for values in (np.nan_to_num(scores), np.isfinite(scores).astype(np.float32))
    )
    sides = (
        Side(np.r_[chosen[first], span.stop], ordered[chosen[first]])
        for chosen, first, span in zip(places, starts, (probes, gallery), strict=True)
    )
    sampled = (len(down), len(across)) != (len(probes), len(gallery))
    return Window(
        sums / np.where(counts > 0, counts, np.nan),
        next(sides),
        next(sides),
        sampled,
        max(scores.shape) <= MOST_CELLS,
    )


def _affordable(run: Run, ordered: np.ndarray, span: range) -> np.ndarray:
    """Evenly spread places in the span, as many as can be read and scored at once."""
    scoring = run.store.scoring
    chunk_rows = run.store.chunk_rows(signature_names(scoring.parts[0].name)[0])
    count = min(len(span), _MOST_FACES, max(_MOST_VALUES // value_count(scoring), _MOST_CHUNKS))
    while True:
        places = span.start + np.arange(count) * len(span) // count
        if len(np.unique(ordered[places] // chunk_rows)) <= _MOST_CHUNKS:
            return places
        count = max(count // 2, _MOST_CHUNKS)
