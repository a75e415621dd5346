"""Reading the file behind a row, and telling whether it has changed."""

import hashlib
import os
import re
import stat
from collections.abc import Mapping
from typing import Any

from dfr import locations
from dfr.datasets import packs, recordio

VANISHED = -1  # in place of the stamp of a file that its source no longer has
_UNWRAP = {packs.SUFFIX: packs.image_in, recordio.SUFFIX: recordio.image_in}
_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:[89a-f][0-9a-f]|5c))")
_ESCAPED = re.compile(r"\\x([89a-f][0-9a-f]|5c)")


def escape(name: str) -> str:
    r"""A file name as storable text: a byte that is not UTF-8 becomes, say, `\xe9`."""
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", name)


def unescape(path: str) -> str:
    return _ESCAPED.sub(lambda found: "\\" if found[1] == "5c" else chr(0xDC00 + int(found[1], 16)), path)


def locate(root: str, path: str) -> str:
    return locations.join(root, unescape(path))


def read_photo(root: str, path: str, tar_offset: int = 0, tar_size: int = 0) -> bytes:
    """The bytes of a file, or of the image in a member of a shard, whose path is `<shard>/<member>`."""
    data = read_span(root, path, tar_offset, tar_size)
    return unwrapped(path, data) if tar_offset else data


def read_span(root: str, path: str, tar_offset: int, tar_size: int) -> bytes:
    if not tar_offset:
        return locations.read_bytes(locate(root, path))
    return locations.read_bytes(locate(root, shard_of(path)), tar_offset, tar_offset + tar_size)


def unwrapped(member: str, data: bytes) -> bytes:
    """A pack and RecordIO each put bytes of their own around an image. A tar shard does not."""
    return _UNWRAP.get(shard_of(member)[-4:].lower(), bytes)(data)


def shard_of(member: str) -> str:
    return re.split(r"(?i)(?<=\.tar)/|(?<=\.bin|\.rec)/(?=\d+$)", member)[0]


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stamp(text: str) -> int:
    """A 64-bit digest; 0 for no text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True) if text else 0


def remote_stamp(info: Mapping[str, Any]) -> int:
    version = next((info[key] for key in ("ETag", "etag", "mtime", "created") if info.get(key)), "")
    return stamp(f"{info['size']} {version}")


def size_and_stamp(location: str) -> tuple[int, int]:
    """A file's size, and a number that changes whenever its content may have."""
    if locations.is_remote(location):
        system, path = locations.filesystem(location)
        info = system.info(path)
        return info["size"] or 0, remote_stamp(info)
    found = os.stat(location)  # noqa: PTH116 (runs once per image)
    if not stat.S_ISREG(found.st_mode):
        raise OSError("not a regular file")
    # Copying tools can preserve the modification time, but not the change time.
    return found.st_size, stamp(f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
