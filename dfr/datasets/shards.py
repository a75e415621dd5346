"""WebDataset tar shards, read once from start to end."""

import json
import re
import tarfile
from collections.abc import Iterator
from itertools import groupby
from typing import IO, NamedTuple

from dfr import locations
from dfr.datasets import folders, photos
from dfr.faces.decode import MAX_FILE_BYTES, file_too_large
from dfr.status import ImageError, Status

REST = "/(rest)"
_SIDECAR_BYTES = 1 << 20
_READ_AHEAD = 8 << 20


class Sample(NamedTuple):
    """An image and its sidecars' fields, as text. One that cannot be used has an `error` and no `data`."""

    path: str
    offset: int
    size: int
    labels: dict[str, str]
    data: bytes | None
    error: ImageError | None = None


class _Member(NamedTuple):
    name: str
    info: tarfile.TarInfo
    data: bytes | None


def read_shard(root: str, shard: str) -> Iterator[Sample]:
    """Neighbouring members whose names agree up to the first dot belong together.

    If the shard is damaged, a last sample named `(rest)` stands for what could not be read.
    """
    system, location = locations.filesystem(photos.locate(root, shard))
    try:
        with system.open(location, "rb", block_size=_READ_AHEAD) as file:
            for _, group in groupby(_members(file), lambda member: re.sub(r"\.[^/]*$", "", member.name)):
                members = list(group)
                images = [member for member in members if folders.has_image_suffix(member.name)]
                yield from (_sample(f"{shard}/{image.name}", image, members) for image in images)
    except tarfile.TarError:
        path = shard + REST
        error = ImageError(Status.DAMAGED_IMAGE, "the shard is cut short, compressed or not a tar file")
        yield Sample(path, tarfile.BLOCKSIZE, 0, {"path": path, "subject": ""}, None, error)


def _members(file: IO[bytes]) -> Iterator[_Member]:
    with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
        for info in archive:
            name = photos.escape(info.name.removeprefix("./").lstrip("/"))
            if info.isfile() and not folders.is_passed_over(name):
                limit = MAX_FILE_BYTES if folders.has_image_suffix(name) else _SIDECAR_BYTES
                content = archive.extractfile(info) if info.size <= limit else None
                yield _Member(name, info, content.read() if content else None)
        # tarfile takes a broken header for the end of the archive.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError


def _sample(path: str, image: _Member, members: list[_Member]) -> Sample:
    place = path, image.info.offset_data, image.info.size
    try:
        labels = _labels(path, image.name, members)
    except ImageError as error:
        return Sample(*place, {"path": path, "subject": ""}, None, error)
    return Sample(*place, labels, image.data, file_too_large() if image.data is None else None)


def _labels(path: str, name: str, members: list[_Member]) -> dict[str, str]:
    """The subject is a sidecar's `subject`, or else its `cls`, or else the member's first folder."""
    labels: dict[str, str] = {}
    for sidecar, _, data in members:
        suffix = sidecar.rpartition(".")[2].lower()
        try:
            if data is not None and suffix == "json":
                fields = json.loads(data, parse_float=str, parse_int=str)
                labels |= {key: _as_text(value) for key, value in fields.items()}
            elif data is not None and suffix in ("cls", "txt", "subject"):
                labels[suffix] = data.decode("utf-8-sig").strip()
        except (ValueError, AttributeError) as error:
            raise ImageError(Status.DAMAGED_IMAGE, f"its {suffix} sidecar is not valid") from error
    known = ("subject", "yaw", "pitch", "roll", "box", "landmarks")
    labels = {key.lower() if key.lower() in known else key: value for key, value in labels.items()}
    if "path" in labels:
        labels["label_path"] = labels.pop("path")
    folder = name.partition("/")[0] if "/" in name else ""
    return {"path": path, "subject": labels.get("cls", folder)} | labels


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
