"""Erasure from the outputs that list photos by path: manifests of clusters, and exported faces."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.manifests import tidy_paths
from dfr.datasets.tables import composed, read_table
from dfr.evaluation.exports import write_table
from dfr.store.forgotten import FORMER_SUBJECT, Forgotten, naming
from dfr.store.identity import ERASED, Names, locate, photo_locations
from dfr.store.reading import Store
from dfr.store.selection import remove_note_naming


def erase_in_clusters(url: str, store: Store, people: Collection[str]) -> None:
    """The user may have edited the file, so all else in it stays."""
    table = read_table(url, ["path", "subject"], [FORMER_SUBJECT])
    kept = table[~_is_erased(table, locations.parent(url), store, people)]
    if not (kept := Forgotten(store).without_former_names(kept)).equals(table):
        write_table(kept, url, overwrite=True)
    remove_note_naming(url, people)


def _is_erased(table: pd.DataFrame, folder: str, store: Store, people: Collection[str]) -> np.ndarray:
    """Which lines name an erased person, or a file in which a face was erased."""
    places = locate(folder, tidy_paths(table["path"], folder))
    gone = Forgotten(store).has("subject", composed(table["subject"]).tolist())
    doubted = places[~places.isin(photo_locations(store)) | places.duplicated(keep=False)]
    exact, moved = Names(store, loose=False), Names(store).find(doubted) == ERASED
    gone[doubted.index] |= moved | np.fromiter(map(exact.was_erased, doubted), bool) | naming(doubted, people)
    return gone
