"""Which datasets a store's photos come from, however they were listed, renamed or packed."""

import re
from collections.abc import Iterable

import numpy as np

from dfr.store.identity import photo_locations
from dfr.store.reading import Store
from dfr.weights import SHIPPED, read_stored

# For each public photo that a shipped model learned from: its `checksum`, `dataset` and `fold`.
PUBLIC_PHOTOS = SHIPPED / "public-photos.npz"
_CHECKSUM_DIGITS = 16
# Other editions of a dataset have other bytes. Anyone's files may be numbered as LFW's and CFP's are, so
# those count only in a folder that is named for the dataset.
_NAMING = {
    "lfw": r"(?i)(?:^|[^a-z])lfw.*/[^/]+_\d{4}\.\w+$",
    "cfp": r"(?i)(?:^|[^a-z])cfp.*/\d{3}/(?:frontal|profile)/\d+\.\w+$",
    "pointing04": r"(?i)/person(?:ne)?\d{5}[+-]\d+[+-]\d+\.\w+$",
}


def checksums(content_hashes: Iterable[str]) -> np.ndarray:
    return np.array([text[:_CHECKSUM_DIGITS] for text in content_hashes], f"S{_CHECKSUM_DIGITS}")


def datasets_among(
    store: Store, rows: np.ndarray, fitted_on: Iterable[str] = ()
) -> dict[str, set[int] | None]:
    """The datasets that these rows draw on, each with its folds among them, or None if those are unknown.

    A key is a layout such as "lfw", or one of `fitted_on`: the sources that `dfr fit` was given.
    """
    public, located = read_stored(PUBLIC_PHOTOS), photo_locations(store, rows)
    ours = checksums(store.read("content_hash", rows))
    present, unknown = np.isin(public["checksum"], ours), ~np.isin(ours, public["checksum"])
    found: dict[str, set[int] | None] = {
        str(name): set(public["fold"][present & (public["dataset"] == name)].tolist())
        for name in np.unique(public["dataset"][present])
    }
    sources = store.attrs["sources"] or [{"url": "", "layout": store.attrs["layout"]}]
    origins = store.read("source_index", rows)
    layouts = np.array([source["layout"] for source in sources])[origins]
    for name, naming in _NAMING.items():
        files = located[unknown & ((layouts == name) | located.str.contains(naming))]
        if len(files) and name == "pointing04":
            people = {
                int(number) for number in re.findall(r"(?i)person(?:ne)?(\d\d)\d{3}[+-]", " ".join(files))
            }
            found[name] = people | (found.get(name) or set()) or None
        elif len(files):
            found[name] = None
    found |= dict.fromkeys(set(layouts.tolist()) - {*_NAMING, "folder", "manifest", "pattern", ""})
    listed = {sources[index]["url"] for index in np.unique(origins)}
    return found | {
        url: None for url in fitted_on if url in listed or located.str.startswith(f"{url}/").any()
    }
