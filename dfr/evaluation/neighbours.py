"""What a run's top-k matches say about images, with or without labels."""

import numpy as np
import pandas as pd

from dfr import locations
from dfr.errors import DfrError
from dfr.store.matches import RUN_MATCHES, SIDES, Result
from dfr.store.reading import Store


def run_matches(store: Store) -> Result | None:
    """The top-k result beside a run's store, if it is finished and current."""
    try:
        result = Result(locations.join(locations.parent(store.url), RUN_MATCHES))
    except DfrError:
        return None
    current = result.finished and all(result.attrs[side]["state"] == store.state for side in SIDES)
    return result if current and "index" in result.documents else None


def closest_pairs(store: Store, matches: Result, limit: int) -> pd.DataFrame:
    """The images that are most like their nearest neighbour, each pair once."""
    score, neighbour = (matches.read(name, (slice(None), 0)) for name in ("score", "index"))
    best = np.argsort(-score, kind="stable")[: 2 * limit]
    best = best[neighbour[best] >= 0]
    rows = np.column_stack([matches.read("probe")[best], neighbour[best]])
    once = ~pd.DataFrame(np.sort(rows)).duplicated().to_numpy()
    (images, others), scores = rows[once][:limit].T, score[best][once][:limit]
    paths = {"image": store.read("path", images), "nearest": store.read("path", others)}
    return pd.DataFrame(paths | {"score": scores.astype(float).round(3)})
