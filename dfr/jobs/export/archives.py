"""Many crops in few files, as training code reads them: WebDataset shards, and InsightFace's RecordIO."""

import io
import json
import tarfile
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import photos, recordio
from dfr.datasets.shards import list_shard
from dfr.errors import DfrError

SHARD_BYTES = 100 << 20
_MOST_KEYS = 1 << 24  # RecordIO's header holds keys as float32


class Sample(NamedTuple):
    """`key` is the sample's own, and `label` its person's class."""

    key: int
    subject: str
    label: int
    image: bytes


def write_archives(
    format: str,
    out: str,
    lines: pd.DataFrame,
    size: int,
    images: Callable[[np.ndarray], Iterator[tuple[int, bytes]]],
) -> pd.Series:
    """Pack the `lines` of each `split` by their `subject` and `class`. Returns each one's place under `out`.

    `images` takes some of their index, and yields each with its image, in that order. It may leave some out.
    """
    places: dict[int, str] = {}
    for split, own in lines.groupby(lines.get("split", pd.Series("", lines.index))):
        # Loaders read shards from end to end, so people are mixed. RecordIO gives each a range of keys.
        own = (
            own.sample(frac=1, random_state=0)
            if format == "webdataset"
            else own.sort_values("class", kind="stable")
        )
        people = dict(zip(own.index, zip(own["subject"], map(int, own["class"]), strict=True), strict=True))
        samples = (Sample._make((key, *people[key], image)) for key, image in images(own.index.to_numpy()))
        stem = f"{split}/{split}" if split else "train"
        places |= (
            _write_shards(out, stem, samples)
            if format == "webdataset"
            else _write_records(out, stem, samples, size)
        )
    return pd.Series(places, dtype=object)


def remove_from_shards(out: str, places: pd.Series) -> None:
    """Write again each shard that holds one of these samples. An emptied one stays, as loaders count them."""
    for shard, own in places.groupby(places.map(photos.shard_of)):
        keys, location = (
            {place.rpartition("/")[2].partition(".")[0] for place in own},
            locations.join(out, shard),
        )
        with tarfile.open(fileobj=io.BytesIO(locations.read_bytes(location))) as old:
            kept = [
                (member.name, file.read())
                for member in old
                if member.name.partition(".")[0] not in keys and (file := old.extractfile(member))
            ]
        locations.write_bytes(location, _tar(kept), private=False)


def stored_records(out: str, places: pd.Series, keys: np.ndarray) -> Iterator[tuple[int, bytes]]:
    """The images at some `places`, all in one RecordIO file."""
    listed = {sample.path: sample for sample in list_shard(out, photos.shard_of(places[keys[0]]))[0]}
    for key in keys.tolist():
        sample = listed[places[key]]
        yield key, photos.read_photo(out, sample.path, sample.offset, sample.size)


def _write_shards(out: str, stem: str, samples: Iterable[Sample]) -> dict[int, str]:
    places, total = {}, 0

    def shard_of(sample: Sample) -> str:
        nonlocal total
        total += len(sample.image)
        return f"{stem}-{total // SHARD_BYTES:06}.tar"

    for shard, own in groupby(samples, shard_of):
        members = []
        for key, subject, label, image in own:
            sidecar = json.dumps({"subject": subject}).encode()
            members += [
                (f"{key:07}.cls", b"%d" % label),
                (f"{key:07}.json", sidecar),
                (f"{key:07}.png", image),
            ]
            places[key] = f"{shard}/{key:07}.png"
        locations.write_bytes(locations.join(out, shard), _tar(members), private=False)
    return places


def _tar(members: list[tuple[str, bytes]]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def _write_records(out: str, stem: str, samples: Iterable[Sample], size: int) -> dict[int, str]:
    """Record 0 says where the images end, and the records after them give each class's range of keys."""
    location = locations.join(out, stem + recordio.SUFFIX)
    system, path = locations.filesystem(location)
    system.makedirs(path.rpartition("/")[0], exist_ok=True)
    places, labels, offsets = {}, [], {}
    with system.open(path + locations.PARTIAL, "wb") as file:

        def write(key: int, label: float | list[int], image: bytes = b"") -> None:
            if key >= _MOST_KEYS:
                raise DfrError(f"RecordIO holds at most {_MOST_KEYS:,} records. Use --format webdataset.")
            offsets[key] = file.tell()
            file.write(recordio.record_bytes(key, label, image))

        for key, sample in enumerate(samples, 1):
            write(key, sample.label, sample.image)
            places[sample.key] = f"{stem}{recordio.SUFFIX}/{key:08}"
            labels.append(sample.label)
        edges = np.r_[1, 1 + np.bincount(labels).cumsum()].tolist() if labels else [1]
        for label in range(len(edges) - 1):
            write(edges[-1] + label, edges[label : label + 2])
        write(0, [edges[-1], edges[-1] + len(edges) - 1])
    system.mv(path + locations.PARTIAL, path)
    texts = {
        locations.join(out, f"{stem}.idx"): "".join(f"{key}\t{offsets[key]}\n" for key in sorted(offsets)),
        locations.join(
            locations.parent(location), "property"
        ): f"{len(edges) - 1},{size},{size}\n{len(labels)}\n",
    }
    for place, text in texts.items():
        locations.write_bytes(place, text.encode(), private=False)
    return places
