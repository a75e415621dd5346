"""Listing the images in a shard: a WebDataset tar file with its sidecars, a pack, or RecordIO."""

import json
import shutil
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from dfr import locations
from dfr.datasets import annotated, folders, packs, photos, recordio
from dfr.status import ImageError, Status

REST = "/(rest)"
_SIDECARS = ("json", "cls", "txt", "subject")
_SIDECAR_BYTES = 1 << 20
_READ_AHEAD = 8 << 20


class Sample(NamedTuple):
    """An image's place in its shard, and its sidecars' fields as text. `error` says why it cannot be used."""

    path: str
    offset: int
    size: int
    labels: dict[str, str]
    error: ImageError | None = None


class _Member(NamedTuple):
    name: str
    offset: int
    size: int

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def suffix(self) -> str:
        return self.name.rpartition(".")[2].lower()

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.offset)
        return file.read(self.size)


def parts_of(root: str, shard: str) -> list[int]:
    """One RecordIO file holds millions of images, so it is listed in parts. Any other shard is one."""
    if not shard.lower().endswith(recordio.SUFFIX):
        return [0]
    return np.unique(recordio.read_index(photos.locate(root, shard))[:, 0] // recordio.KEYS_PER_PART).tolist()


def part_of(member: str) -> int:
    shard, _, key = member.rpartition("/")
    return (
        int(key) // recordio.KEYS_PER_PART
        if shard.lower().endswith(recordio.SUFFIX) and key.isdecimal()
        else 0
    )


def list_shard(root: str, shard: str, part: int | None = None) -> tuple[list[Sample], list[str]]:
    """The images of the shard, or of one of its parts, and the sidecars that belong to none of them."""
    if shard.lower().endswith(packs.SUFFIX):
        images = packs.read_pack(photos.locate(root, shard)).images
        return [_crop(f"{shard}/{name}", *place, "") for name, place in images.items()], []
    if shard.lower().endswith(recordio.SUFFIX):
        return _list_records(photos.locate(root, shard), shard, part), []
    return _list_tar(root, shard)


def _crop(path: str, offset: int, size: int, subject: str | None) -> Sample:
    error = ImageError(Status.DAMAGED_IMAGE, "the record is cut short or broken") if subject is None else None
    return Sample(
        path, offset, size, {"path": path, "subject": subject or "", "landmarks": annotated.ALIGNED}, error
    )


def _list_records(location: str, shard: str, part: int | None) -> list[Sample]:
    entries = index = recordio.read_index(location)
    if part is not None:
        entries = entries[
            slice(*np.searchsorted(entries[:, 0], np.r_[part, part + 1] * recordio.KEYS_PER_PART))
        ]
    system, path = locations.filesystem(location)
    with system.open(path, "rb", block_size=_READ_AHEAD) as file:
        identities_from = recordio.first_identity(file, index)
        return [
            _crop(f"{shard}/{key:08d}", offset, size, subject)
            for key, offset, size, subject in recordio.image_records(file, entries, identities_from)
        ]


def _list_tar(root: str, shard: str) -> tuple[list[Sample], list[str]]:
    """If the shard is damaged, a last sample named `(rest)` stands for what could not be read."""
    with _opened(photos.locate(root, shard)) as file:
        members, is_whole = _members(file)
        sidecars = _Sidecars(members)
        samples = [_sample(f"{shard}/{image.name}", image, sidecars, file) for image in sidecars.images]
    if not is_whole:
        path = shard + REST
        error = ImageError(Status.DAMAGED_IMAGE, "the shard is cut short, compressed or not a tar file")
        samples.append(Sample(path, tarfile.BLOCKSIZE, 0, {"path": path, "subject": ""}, error))
    return samples, sidecars.strays


@contextmanager
def _opened(location: str) -> Iterator[IO[bytes]]:
    """A sidecar may lie anywhere in its shard, so a remote one is fetched first, into a file with no name."""
    if not locations.is_remote(location):
        with Path(location).open("rb") as file:
            yield file
        return
    system, path = locations.filesystem(location)
    with system.open(path, "rb", block_size=_READ_AHEAD) as remote, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(remote, copy, _READ_AHEAD)
        yield copy


def _members(file: IO[bytes]) -> tuple[list[_Member], bool]:
    """The files before any damage, and whether the shard is whole."""
    members: list[_Member] = []
    length = file.seek(0, 2)
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
            for info in archive:
                name = photos.escape(info.name.removeprefix("./").lstrip("/"))
                if info.offset_data + info.size > length:
                    return members, False
                if info.isfile() and not folders.is_passed_over(name):
                    members.append(_Member(name, info.offset_data, info.size))
            # tarfile takes a broken header for the end of the archive.
            file.seek(archive.offset)
            return members, file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
    except tarfile.TarError:
        return members, False


class _Sidecars:
    """`a.json` labels `a.jpg` and `a.left.jpg`. `a.left.json` labels `a.left.jpg`, or else `a.jpg`."""

    def __init__(self, members: list[_Member]) -> None:
        self.images = [member for member in members if folders.has_image_suffix(member.name)]
        self._namesakes: dict[str, list[_Member]] = defaultdict(list)
        for member in members:
            self._namesakes[member.name].append(member)
        self._turns = {member: turn for same in self._namesakes.values() for turn, member in enumerate(same)}
        stems = {stem for image in self.images for stem in _stems(image.name)}
        own_stems = {stem for image in self.images for stem in (image.name, image.stem)}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self.strays: list[str] = []
        for name, (member, *_) in self._namesakes.items():
            if member.suffix not in _SIDECARS or "." not in name:
                continue
            shorter = (stem for stem in reversed(_stems(member.stem)) if stem in own_stems)
            if (stem := member.stem if member.stem in stems else next(shorter, None)) is None:
                self.strays.append(name)
            else:
                self._by_stem[stem].append(name)

    def of(self, image: _Member) -> Iterator[_Member]:
        """The most particular last. Where names repeat, the second image takes the second sidecar."""
        for name in (name for stem in _stems(image.name) for name in self._by_stem.get(stem, ())):
            if len(self._namesakes[name]) != len(self._namesakes[image.name]):
                raise ImageError(Status.DAMAGED_IMAGE, "names repeat in the shard, so its sidecar is unclear")
            yield self._namesakes[name][self._turns[image]]


def _stems(name: str) -> list[str]:
    """`x/a`, `x/a.b` and `x/a.b.c` for the last of these."""
    folder, slash, file = name.rpartition("/")
    pieces = file.split(".")
    return [folder + slash + ".".join(pieces[:count]) for count in range(1, len(pieces) + 1)]


def _sample(path: str, image: _Member, sidecars: _Sidecars, file: IO[bytes]) -> Sample:
    """The subject is a sidecar's `subject`, or else its `cls`, or else the member's first folder."""
    place = path, image.offset, image.size
    labels: dict[str, str] = {}
    try:
        for sidecar in sidecars.of(image):
            labels |= _fields(sidecar, file)
    except ImageError as error:
        return Sample(*place, {"path": path, "subject": ""}, error)
    folder = image.name.partition("/")[0] if "/" in image.name else ""
    return Sample(*place, {"path": path, "subject": labels.get("cls", folder)} | labels)


def _fields(sidecar: _Member, file: IO[bytes]) -> dict[str, str]:
    if sidecar.size > _SIDECAR_BYTES:
        raise ImageError(Status.TOO_LARGE, f"its {sidecar.suffix} sidecar is over 1 MiB")
    try:
        if sidecar.suffix != "json":
            return {sidecar.suffix: sidecar.read(file).decode("utf-8-sig").strip()}
        fields = json.loads(sidecar.read(file), parse_float=str, parse_int=str)
        return {_column(key): _storable(_as_text(value)) for key, value in fields.items()}
    except (ValueError, AttributeError, RecursionError) as error:
        raise ImageError(Status.DAMAGED_IMAGE, f"its {sidecar.suffix} sidecar is not valid") from error


def _column(key: str) -> str:
    if key.lower() in ("subject", "yaw", "pitch", "roll", "box", "landmarks"):
        return key.lower()
    return "label_path" if key == "path" else _storable(key)


def _storable(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
