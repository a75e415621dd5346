"""Any source, as a table of images."""

import logging
import re
from dataclasses import dataclass, field

import pandas as pd

from dfr import locations
from dfr.datasets import annotated, folders, ijb, layouts, manifests, packs, photos, recordio, unread
from dfr.datasets.pair_lists import contiguous_folds
from dfr.datasets.shards import parts_of
from dfr.datasets.tables import composed, numbers, typed
from dfr.errors import DfrError, UsageError
from dfr.faces.decode import image_format
from dfr.words import count, printable

log = logging.getLogger("dfr")

PACK = "pack"  # a layout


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
    etags: dict[str, int] = field(default_factory=dict)
    denied: list[str] = field(default_factory=list)
    pattern: str | None = None
    aligned: bool = False

    def record(self) -> dict[str, str | bool | None]:
        """What a store keeps, to find the photos again."""
        return {name: getattr(self, name) for name in ("url", "root", "layout", "pattern", "aligned")}


def read_source(source: locations.Location, pattern: str | None = None, aligned: bool = False) -> Source:
    """Read a folder, manifest, tar shard, pack, RecordIO file, single photo or clip."""
    url = locations.absolute_source(source)
    is_folder = locations.is_folder(url)
    if not is_folder and not locations.exists(url):
        raise DfrError(f"There is no folder or file {url}.")
    if pattern is None and (templates := ijb.read_ijb(url)):
        found = Source(url, templates.root, ijb.LAYOUT, templates.table, templates.pairs)
    elif is_folder:
        found = _from_listing(url, url, folders.list_folder(url), pattern)
    else:
        found = _from_file(url, pattern)
    if found.table.empty and not found.shards:
        raise DfrError(f"{url} holds no images.")
    if aligned:
        found.aligned, found.table[annotated.LANDMARKS] = True, annotated.ALIGNED
    return found


def _from_file(url: str, pattern: str | None) -> Source:
    root, start = locations.parent(url), locations.read_bytes(url, 0, unread.START_BYTES)
    name = photos.escape(url[len(root) :].lstrip("/\\"))
    suffix = name[-4:].lower()
    if photos.is_clip(name) or (suffix != ".tar" and image_format(start)):
        return _from_listing(url, root, folders.Listing(images=[name]), pattern)
    if suffix not in (".tar", packs.SUFFIX, recordio.SUFFIX):
        unread.refuse_unread_kind(url, start)
        return _from_manifest(url, root, pattern)
    if suffix != ".tar" and pattern is not None:
        raise UsageError(f"A pattern labels the files of a folder, but the images in {url} have no names.")
    found = _from_listing(url, root, folders.Listing(shards=[name]), pattern)
    if suffix == packs.SUFFIX:
        _, listed, mated = packs.read_pack(url)
        paths = [f"{name}/{image}" for image in listed]
        pairs = {"reference": paths[::2], "probe": paths[1::2], "mated": mated}
        # The list's name is a folder's in the store.
        protocol = re.sub(r"[^\w.+-]", "_", name[:-4]).lstrip(".") + packs.SUFFIX
        found.layout, found.pairs = (
            PACK,
            {protocol: pd.DataFrame(pairs).assign(fold=contiguous_folds(len(mated)))},
        )
    elif suffix == recordio.SUFFIX:
        parts_of(root, name)  # a bad index must not leave an empty store
        found.layout = "recordio"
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
    packed = [name for name in listing.others if name.lower().endswith((packs.SUFFIX, recordio.SUFFIX))]
    if packed and not listing.images and not listing.shards:
        example = printable(locations.join(root, packed[0]))
        raise DfrError(
            f"{url} holds no images. Name its packs or RecordIO files themselves, such as {example}."
        )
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
    files = listing.shards, listing.etags, listing.denied
    return Source(url, root, labelled.layout, typed_labels(table), labelled.pairs, *files, pattern)


def _from_manifest(url: str, root: str, pattern: str | None) -> Source:
    if pattern is not None:
        raise UsageError(f"A pattern labels the files of a folder, but {url} is a manifest.")
    table = manifests.without_repeats(url, manifests.read_manifest(url))
    table.attrs["url"] = url
    return Source(url, root, "manifest", typed_labels(table))
