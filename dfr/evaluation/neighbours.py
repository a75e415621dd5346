"""What a run's top-k matches say about images, with or without labels."""

import numpy as np
import pandas as pd

from dfr.evaluation.images import Images
from dfr.store.matches import Result
from dfr.store.reading import Store
from dfr.store.staleness import matches_of_run


def run_matches(store: Store) -> Result | None:
    """The top-k result beside a run's store, if it is finished and current."""
    result = matches_of_run(store)[1]
    return result if result and "index" in result.documents else None


def closest_pairs(images: Images, matches: Result, limit: int) -> pd.DataFrame:
    """The selected images that are most like their nearest neighbour, each pair once."""
    score, neighbour = (matches.read(name, (slice(None), 0)) for name in ("score", "index"))
    rows = np.column_stack([matches.read("probe"), neighbour])
    kept = np.r_[images.selected, False][rows].all(axis=1)
    rows, score = rows[kept], score[kept].astype(float).round(3)
    places = np.sort(images.place[rows])
    best = np.lexsort((places[:, 1], places[:, 0], -score))[: 2 * limit]
    best = best[~pd.DataFrame(places[best]).duplicated().to_numpy()][:limit]
    paths = images.table["path"].iloc[images.in_order(images.selected)]
    first, second = (paths.iloc[side].to_numpy() for side in places[best].T)
    return pd.DataFrame({"image": first, "nearest": second, "score": score[best]})
