"""Reading the file behind a row, and telling whether it has changed.

A file may hold several rows' pictures. A fragment then ends the path, as in a URL: `walk.mp4#t=1.240` is
a frame, `2.jpg#yaw=30&pitch=0` is a view turned in 3D, and `walk.mp4#t=1.240&yaw=30&pitch=0` is both.
"""

import hashlib
import math
import os
import re
import stat
from collections.abc import Mapping
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np

from dfr import locations
from dfr.datasets import packs, recordio, sweeps
from dfr.faces.decode import Photo
from dfr.status import ImageError, Status

VANISHED = -1  # in place of the etag of a file that its source no longer has
CLIP_SUFFIXES = tuple(".mp4 .m4v .mov .3gp .mkv .webm .avi .wmv .flv .mpg .mpeg .mts .m2ts .ts".split())  # noqa: SIM905
# No image's name ends so. A `#` anywhere else is part of the name.
_NUMBER = r"-?\d+(?:\.\d+)?"
_ANGLES = rf"yaw={_NUMBER}&pitch={_NUMBER}(?:&size=\d+)?"
FRAGMENT = rf"#(?:t={_NUMBER}(?:&{_ANGLES})?|{_ANGLES})$"
VIEW = rf"[#&]{_ANGLES}$"  # the part of a fragment that turns a picture
_UNWRAP = {packs.SUFFIX: packs.image_in, recordio.SUFFIX: recordio.image_in}
_BLOCK_BYTES = 2 << 20
_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:[89a-f][0-9a-f]|5c))")
_ESCAPED = re.compile(r"\\x([89a-f][0-9a-f]|5c)")


def escape(name: str) -> str:
    r"""A file name as storable text: a byte that is not UTF-8 becomes, say, `\xe9`."""
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", name)


def unescape(path: str) -> str:
    return _ESCAPED.sub(lambda found: "\\" if found[1] == "5c" else chr(0xDC00 + int(found[1], 16)), path)


def file_of(path: str) -> str:
    """A path without its fragment."""
    return re.sub(FRAGMENT, "", path) if "#" in path else path


def fragment_of(path: str) -> dict[str, float]:
    """Which of its file's pictures a path names. `t` is a frame's time in seconds."""
    fields = path[len(file_of(path)) + 1 :]
    return {key: float(value) for key, value in re.findall(r"(\w+)=([^&]+)", fields)} if fields else {}


def is_clip(path: str) -> bool:
    """Whether a path names a whole video, and not one of its frames."""
    return path.lower().endswith(CLIP_SUFFIXES)


def locate(root: str, path: str) -> str:
    """The file of a path."""
    return locations.join(root, unescape(file_of(path)))


class Origin(NamedTuple):
    """Where a row's picture is. The path of a member of a shard is `<shard>/<member>`."""

    root: str
    path: str
    tar_offset: int = 0
    tar_size: int = 0
    head: sweeps.Head | None = None

    def content(self) -> tuple[str, bytes | np.ndarray]:
        """The content hash of the file, and its image or the pixels of the frame."""
        if is_clip(self.path):
            raise ImageError(Status.NOT_AN_IMAGE, "it is a whole clip")
        if not is_clip(file_of(self.path)):
            data = read_photo(*self[:4])
            return content_hash(data), data
        from dfr.faces.video import Video  # OpenCV is slow to import

        location = locate(self.root, self.path)
        with open_file(location) as file:
            return file_hash(location), Video(file).at(frame_time(self.path))

    def content_hash(self) -> str:
        return file_hash(locate(self.root, self.path)) if is_clip(file_of(self.path)) else self.content()[0]

    def picture(self, known_hash: str = "") -> Photo:
        """Raises OSError if the file is gone, and ChangedError if it no longer has `known_hash`."""
        is_frame = is_clip(file_of(self.path))  # a changed clip may lack the frame
        if known_hash and is_frame and self.content_hash() != known_hash:
            raise ChangedError
        found, content = self.content()
        if known_hash and found != known_hash:
            raise ChangedError
        return picture_of(self.path, content, self.head)


class ChangedError(OSError):
    def __str__(self) -> str:
        return "it has changed"


def picture_of(path: str, content: bytes | np.ndarray, head: sweeps.Head | None = None) -> Photo:
    """The picture that a path names, from its file's image or its frame's pixels. A view needs its `head`."""

    def photo() -> Photo:
        return Photo(content) if isinstance(content, bytes) else Photo.of_pixels(content)

    if unturned(path) == path:
        return photo()
    view = fragment_of(path)
    return Photo.of_pixels(
        sweeps.portrait_of(photo, head).turned(view["yaw"], view["pitch"], view.get("size"))
    )


def frame_time(path: str) -> int:
    """In milliseconds."""
    return round(1000 * fragment_of(path).get("t", 0))


def frame_path(clip: str, milliseconds: int) -> str:
    return f"{clip}#t={milliseconds / 1000:.3f}"


def view_path(path: str, yaw: float, pitch: float, size: float) -> str:
    """`path` is a photo's or a frame's. `size` is NaN for the face's own."""
    joint = "&" if fragment_of(path) else "#"
    return f"{path}{joint}yaw={yaw:g}&pitch={pitch:g}" + f"&size={size:g}" * (not math.isnan(size))


def unturned(path: str) -> str:
    """The path of the photo or frame that a view is of. Any other path stays as it is."""
    return re.sub(VIEW, "", path) if file_of(path) != path else path


def open_file(location: str) -> IO[bytes]:
    if not locations.is_remote(location):
        return open(location, "rb")  # noqa: PTH123
    system, path = locations.filesystem(location)
    return system.open(path, "rb", block_size=_BLOCK_BYTES, cache_type="blockcache")


def file_hash(location: str) -> str:
    """The content hash of a file that may be too large to hold, and that many rows share."""
    return _file_hash(location, size_and_etag(location)[1])


@lru_cache(4096)
def _file_hash(location: str, etag: int) -> str:
    with open_file(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def read_photo(root: str, path: str, tar_offset: int = 0, tar_size: int = 0) -> bytes:
    """The bytes of a file, or of the image in a member of a shard."""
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
    """The file on the disk. For a path in no shard, that is `file_of` it."""
    return re.split(r"(?i)(?<=\.tar)/|(?<=\.bin|\.rec)/(?=\d+$)", file_of(member))[0]


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(text: str) -> int:
    """A 64-bit digest; 0 for no text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True) if text else 0


def remote_etag(info: Mapping[str, Any]) -> int:
    version = next((info[key] for key in ("ETag", "etag", "mtime", "created") if info.get(key)), "")
    return digest(f"{info['size']} {version}")


def size_and_etag(location: str) -> tuple[int, int]:
    """A file's size, and a number that changes whenever its content may have."""
    if locations.is_remote(location):
        system, path = locations.filesystem(location)
        info = system.info(path)
        return info["size"] or 0, remote_etag(info)
    found = os.stat(location)  # noqa: PTH116 (runs once per image)
    if not stat.S_ISREG(found.st_mode):
        raise OSError("not a regular file")
    # Copying tools can preserve the modification time, but not the change time.
    return found.st_size, digest(f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
