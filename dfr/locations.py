"""Local paths and fsspec URLs behind one set of functions. A location is a string."""

import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

from dfr.errors import DfrError
from dfr.words import size_text

Location = str | os.PathLike[str]
PARTIAL = ".partial"
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def is_remote(location: str) -> bool:
    return _SCHEME.match(location) is not None


def absolute(location: Location) -> str:
    """The spelling that means the same in every working directory, and so on every worker."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else Path(os.path.realpath(Path(text).expanduser())).as_posix()


def absolute_source(location: Location) -> str:
    """A link to a manifest keeps its own folder, since the paths in it are relative to that."""
    resolved, path = absolute(location), Path(location).expanduser()
    if is_remote(resolved) or not (path.is_symlink() and path.is_file()):
        return resolved
    return join(absolute(path.parent), path.name)


def join(root: str, relative: str) -> str:
    """`relative` under `root`, unless it is a URL or an absolute path."""
    if is_remote(relative) or os.path.isabs(relative):  # noqa: PTH117 (runs once per image)
        return relative
    return f"{root.rstrip('/')}/{relative}"


def parent(location: str) -> str:
    return location.rpartition("/")[0] if is_remote(location) else Path(location).parent.as_posix()


def filesystem(location: str) -> tuple[Any, str]:
    """The fsspec file system of a location, and its path there."""
    import fsspec

    try:
        # Cached listings would hide what other processes write.
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = " Install dfr with its s3 extra." if location.startswith("s3") else ""
        raise DfrError(f"Cannot reach {location}: {error}.{remedy}") from error


def exists(location: str) -> bool:
    if not is_remote(location):
        return Path(location).exists()
    system, path = filesystem(location)
    return system.exists(path)


def is_folder(location: str) -> bool:
    if not is_remote(location):
        return Path(location).is_dir()
    system, path = filesystem(location)
    return system.isdir(path)


def children(location: str) -> list[str]:
    """The names in a folder; none if it does not exist."""
    if not is_folder(location):
        return []
    system, path = filesystem(location)
    names = (name.rstrip("/") for name in system.ls(path, detail=False))
    return sorted(name.rpartition("/")[2] for name in names if name != path)


def files_under(location: str) -> list[str]:
    """Every file below a folder, relative to it."""
    system, path = filesystem(location)
    return [name[len(path) + 1 :] for name in system.find(path)]


def require_space(location: str, needed: float, what: str, remedy: str) -> None:
    """Refuse a job before it starts if its output, `what`, cannot fit."""
    if needed > (free := free_bytes(location)):
        sizes = f"about {size_text(needed)}, but {location} has {size_text(free)} free"
        raise DfrError(f"{what} need {sizes}. {remedy}")


def free_bytes(location: str) -> float:
    """On the disk that holds a location, or will. Remote storage has no known limit."""
    if is_remote(location):
        return float("inf")
    path = Path(location)
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def read_bytes(location: str, start: int | None = None, end: int | None = None) -> bytes:
    if not is_remote(location):
        with Path(location).open("rb") as file:
            if start:
                file.seek(start)
            return file.read(-1 if end is None else end - (start or 0))
    system, path = filesystem(location)
    return system.cat_file(path, start=start, end=end)


def write_bytes(location: str, data: bytes, *, private: bool = True, durable: bool = False) -> None:
    """Replace a file in one step. `durable` also survives a power cut."""
    if is_remote(location):
        system, path = filesystem(location)
        system.pipe_file(path, data)
        return
    partial = Path(f"{location}.{uuid.uuid4().hex}{PARTIAL}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        mode = 0o600 if private else 0o666
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(location)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove(location: str) -> None:
    """Delete a file or a whole folder, if it exists."""
    if is_remote(location):
        system, path = filesystem(location)
        for name in system.find(path):
            system.rm_file(name)
    elif Path(location).is_dir():
        shutil.rmtree(location)
    else:
        Path(location).unlink(missing_ok=True)
