"""Finding the images and clips in a folder."""

# pathlib is several times slower, and this runs once per file.
# ruff: noqa: PTH112, PTH113, PTH114, PTH116

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dfr import locations
from dfr.datasets import photos
from dfr.faces.decode import START_BYTES, image_format
from dfr.words import printable

_IMAGE_SUFFIXES = tuple(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .pgm .ppm .pbm .pnm .avif .heic .heif".split()  # noqa: SIM905
)
_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"}

log = logging.getLogger("dfr")


@dataclass
class Listing:
    """Escaped paths, relative to the folder and sorted."""

    images: list[str] = field(default_factory=list)  # and clips
    shards: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)  # folders that could not be listed
    etags: dict[str, int] = field(default_factory=dict)  # where listing gives them for free


def is_clutter(name: str) -> bool:
    """Whether an operating system left this file or folder."""
    return name.lower() in _CLUTTER or name.startswith("._")


def is_passed_over(path: str) -> bool:
    *folders, name = path.split("/")
    return is_clutter(name) or any(map(_is_hidden_folder, folders))


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def list_folder(root: str) -> Listing:
    """A file is an image if its name says so, or else if its first bytes do."""
    listing = Listing()
    if locations.is_remote(root):
        system, prefix = locations.filesystem(root)
        for name, info in system.find(prefix, detail=True).items():
            path = name[len(prefix) + 1 :]
            if path and not path.endswith("/") and not is_passed_over(path):
                listing.etags[photos.escape(path)] = photos.remote_etag(info)
        paths = list(listing.etags)
    else:
        paths = [photos.escape(path) for path in _walk(root, listing.denied)]
    doubtful: list[str] = []
    for path in paths:
        if has_image_suffix(path) or (photos.is_clip(path) and not path.endswith(".ts")):
            listing.images.append(path)
        else:
            (listing.shards if path.lower().endswith(".tar") else doubtful).append(path)
    for path, start in zip(doubtful, _first_bytes(root, doubtful), strict=True):
        # A transport stream shares its extension with TypeScript.
        is_image = isinstance(start, bytes) and (
            image_format(start) or (photos.is_clip(path) and start[:1] == b"G")
        )
        (listing.images if is_image else listing.others).append(path)
    live = _live_photo_clips(listing.images)
    listing.images = sorted(path for path in listing.images if path not in live)
    listing.others += sorted(live)
    listing.shards.sort()
    return listing


def _live_photo_clips(paths: list[str]) -> set[str]:
    """An iPhone saves the moment around IMG_1234.HEIC as IMG_1234.MOV. It is no second sighting."""
    clips = {
        path for path in paths if path[-4:].lower() == ".mov" and re.search(r"(?:^|/)IMG_E?\d+\.\w+$", path)
    }
    stills = {path.rpartition(".")[0] for path in paths if has_image_suffix(path)} if clips else set()
    return {path for path in clips if path[:-4] in stills}


def _is_hidden_folder(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or is_clutter(name) or name.endswith(".zarr")


def _first_bytes(root: str, paths: list[str]) -> list[bytes | Exception]:
    if not paths:
        return []
    system, prefix = locations.filesystem(root)
    return system.cat_ranges(
        [photos.locate(prefix, path) for path in paths], 0, START_BYTES, on_error="return"
    )


def _walk(root: str, denied: list[str]) -> Iterator[str]:
    """Follows links, but enters each folder once, and by its real name if it has one here."""
    visited: set[tuple[int, int] | str] = set()
    real = [""]
    linked: list[str] = []
    while real or linked:
        folder = real.pop() if real else linked.pop(0)
        location = f"{root}/{folder}"
        if (identity := _identity(location)) in visited or (folder and _contains(location, root)):
            continue
        visited.add(identity)
        try:
            with os.scandir(location) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except PermissionError:
            if not folder:
                raise
            log.warning("Cannot list %s: permission denied.", printable(location))
            denied.append(photos.escape(folder))
            continue
        for entry in entries:
            is_link = entry.is_symlink()
            # Unlike the entry's own methods, these do not raise on a link to itself.
            if os.path.isdir(entry.path) if is_link else entry.is_dir():
                if not _is_hidden_folder(entry.name):
                    (linked if is_link else real).append(f"{folder}{entry.name}/")
            elif not is_clutter(entry.name) and (has_image_suffix(entry.name) or os.path.isfile(entry.path)):
                yield folder + entry.name


def _identity(folder: str) -> tuple[int, int] | str:
    found = os.stat(folder)
    # Some network drives give every folder the inode 0.
    return (found.st_dev, found.st_ino) if found.st_ino else os.path.realpath(folder)


def _contains(folder: str, root: str) -> bool:
    """Whether `folder` is a link to somewhere above the source, which would pull in its neighbours."""
    link = folder.rstrip("/")
    return os.path.islink(link) and root.startswith(locations.absolute(link).rstrip("/") + "/")
