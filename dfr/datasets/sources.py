"""Any source, as a table of images."""

import logging
from dataclasses import dataclass, field

import pandas as pd

from dfr import locations
from dfr.datasets import folders, layouts, manifests, photos
from dfr.datasets.tables import composed, numbers, typed
from dfr.errors import DfrError, UsageError
from dfr.faces.decode import START_BYTES, image_format
from dfr.words import count, printable

log = logging.getLogger("dfr")


@dataclass
class Source:
    """`table` has `path` (escaped, relative to `root`), `subject`, and the source's other columns.

    Supplied poses are `label_yaw`, `label_pitch` and `label_roll`, and supplied geometry is the text
    of `label_box` and `label_landmarks`. The images in `shards` are known only once those are read.
    """

    url: str
    root: str
    layout: str
    table: pd.DataFrame
    pairs: dict[str, pd.DataFrame] = field(default_factory=dict)
    shards: list[str] = field(default_factory=list)
    stamps: dict[str, int] = field(default_factory=dict)
    denied: list[str] = field(default_factory=list)
    pattern: str | None = None

    def record(self) -> dict[str, str | None]:
        """What a store keeps, to find the photos again."""
        return {"url": self.url, "root": self.root, "layout": self.layout, "pattern": self.pattern}


def read_source(source: locations.Location, pattern: str | None = None) -> Source:
    """Read a folder, manifest, tar shard or single photo."""
    url = locations.absolute_source(source)
    if locations.is_folder(url):
        found = _from_listing(url, url, folders.list_folder(url), pattern)
    elif not locations.exists(url):
        raise DfrError(f"There is no folder or file {url}.")
    else:
        root = locations.parent(url)
        name = photos.escape(url[len(root) :].lstrip("/\\"))
        if name.lower().endswith(".tar"):
            found = _from_listing(url, root, folders.Listing(shards=[name]), pattern)
        elif image_format(locations.read_bytes(url, 0, START_BYTES)):
            found = _from_listing(url, root, folders.Listing(images=[name]), pattern)
        else:
            found = _from_manifest(url, root, pattern)
    if found.table.empty and not found.shards:
        raise DfrError(f"{url} holds no images.")
    return found


def typed_labels(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text, with numbers as numbers, and supplied values named apart from estimates."""
    columns = {}
    for name in table:
        if name in manifests.POSES:
            columns[f"label_{name}"] = numbers(table, name)
        elif name in ("box", "landmarks"):
            columns[f"label_{name}"] = table[name]
        elif name in ("subject", "subject_before"):
            columns[name] = composed(table[name])
        elif name not in columns:
            columns[name] = table[name] if name == "path" else typed(table[name])
    return pd.DataFrame(columns, index=table.index).reset_index(drop=True)


def _from_listing(url: str, root: str, listing: folders.Listing, pattern: str | None) -> Source:
    labelled = layouts.label_paths(root, listing.images, pattern)
    table = labelled.table
    unlabelled = table.path[table.subject == ""]
    if 0 < len(unlabelled) < len(table):
        log.warning(
            "No subject for %s, such as %s.", count(len(unlabelled), "image"), printable(unlabelled.iloc[0])
        )
    if listing.others and labelled.layout in ("folder", "pattern"):
        others = count(len(listing.others), "other file")
        log.info("Passed over %s beside the images, such as %s.", others, printable(listing.others[0]))
    table = table.set_axis(table.path)  # so that an error names the file
    table.attrs["url"] = url
    files = listing.shards, listing.stamps, listing.denied
    return Source(url, root, labelled.layout, typed_labels(table), labelled.pairs, *files, pattern)


def _from_manifest(url: str, root: str, pattern: str | None) -> Source:
    if pattern is not None:
        raise UsageError(f"A pattern labels the files of a folder, but {url} is a manifest.")
    table = manifests.without_repeats(url, manifests.read_manifest(url))
    table.attrs["url"] = url
    return Source(url, root, "manifest", typed_labels(table))
