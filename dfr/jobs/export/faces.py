"""Files for each face of a store, drawn again from its photo and its stored geometry."""

import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import cv2
import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.manifests import tidy_paths
from dfr.datasets.spreadsheets import csv_bytes
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.execution.pool import task_size
from dfr.features.embedding import CROP_SIZE, five_point_map
from dfr.geometry.filling import Fill
from dfr.jobs.store_pipeline import pipeline_of
from dfr.jobs.stored_faces import StoredFace, report_unread, stored_faces
from dfr.pipeline.extractor import Extractor
from dfr.progress import progress
from dfr.status import ImageError
from dfr.store.identity import photo_locations
from dfr.store.lock import writer_lock
from dfr.store.output import claim_empty_folder
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.store.staging import Staged, Staging, staging_in
from dfr.words import count

MANIFEST, RECORD = "manifest.csv", "export.json"
LARGEST_SIZE = 1024
_MOST_BYTES_PER_FACE = 5 * LARGEST_SIZE**2
_LONGEST_FOLDER, _DEVICE = 60, re.compile(r"con|prn|aux|nul|(com|lpt)\d")
_TASK_PIXELS, _SECONDS_PER_FACE = 4 << 20, 0.004


class Kind(NamedTuple):
    """`draw(extractor, face, size)` returns a file for each of `columns`, which give the suffixes."""

    columns: dict[str, str]
    draw: Callable[..., list[bytes]]
    size: int
    needs_pipeline: bool = True
    fills: bool = False  # whether `draw` takes a `fill` for what the photo hides


def export_faces(
    kind: Kind,
    store: Any,
    out: str,
    *,
    size: int | None = None,
    fill: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    pipeline: Any = None,
    model: str | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """Fill a folder, and list every selected image in its manifest. Calling it again resumes."""
    opened, size = Store.of(store), checked_size(kind.size if size is None else size)
    if fill is not None:
        if not kind.fills or fill not in get_args(Fill):
            raise UsageError(
                f"Only mesh and frontal take a fill, which is one of: {', '.join(get_args(Fill))}."
            )
        kind = kind._replace(draw=partial(kind.draw, fill=fill))
    selection = Selection.of(opened, where, limit).announced()
    rows = selection.rows
    faces = rows[~np.isnan(opened.read("face_size", rows))]
    if not len(faces) or not opened.attrs["sources"]:
        raise DfrError(f"{opened.url} has no located face to export{f' where {where}' if where else ''}.")
    loaded = pipeline_of(opened, pipeline, model) if kind.needs_pipeline else None
    job = [
        "by subject",
        list(kind.columns),
        size,
        fill,
        opened.state,
        hashlib.sha256(rows.tobytes()).hexdigest(),
    ]
    stems = file_stems(opened.table(["subject"], faces)["subject"])
    with writer_lock(out) as lock:
        record = json.dumps({"dfr_kind": "export", "job": job}).encode()
        present = set(locations.files_under(out)) if _is_begun(out, record) else set()
        missing = np.array([row for row in faces if not present.issuperset(_names(kind, stems[row]))], int)
        draw = partial(_draw_batch, kind, size)
        check_room(opened, missing, out, lambda sample: draw(loaded and Extractor(loaded), sample))
        if not present:
            claim_empty_folder(out)
            locations.write_bytes(locations.join(out, RECORD), record, private=False)
        failures: dict[int, str] = {}
        needs = [source["root"] for source in opened.attrs["sources"]]
        with (
            staging_in(out) as staging,
            Execution.of(workers, scheduler).pool(
                seconds=len(missing) * _SECONDS_PER_FACE, needs=needs
            ) as pool,
            progress(len(faces), "exporting", done=len(faces) - len(missing)) as bar,
        ):
            together = task_size(len(missing), pool, _TASK_PIXELS // size**2)
            tasks = stored_faces(opened, missing, together)
            for batch, drawn in pool.map(
                partial(_write_batch, draw, staging), tasks, setup=lambda: loaded and Extractor(loaded)
            ):
                lock.check()
                for face, files in zip(batch, drawn, strict=True):
                    if isinstance(files, str):
                        failures[face.row] = files
                        continue
                    for name, staged in zip(_names(kind, stems[face.row]), files, strict=True):
                        staging.commit(staged, locations.join(out, name))
                bar.update(len(batch))
        report_unread(len(failures), len(faces), failures[min(failures)] if failures else "")
        listed = _write_manifest(kind, opened, out, rows, stems.drop(list(failures)))
        selection.write_note(out)
    return [locations.join(out, name) for name in (MANIFEST, *listed)]


def checked_size(size: int) -> int:
    if not 16 <= size <= LARGEST_SIZE:
        raise UsageError(f"The size must be from 16 to {LARGEST_SIZE} pixels, not {size}.")
    return size


def check_room(store: Store, rows: np.ndarray, out: str, draw: Callable[[list[StoredFace]], list]) -> None:
    """A few faces are drawn to learn their files' size, unless even the largest would fit."""
    if len(rows) * _MOST_BYTES_PER_FACE <= locations.free_bytes(out):
        return
    drawn = draw(next(stored_faces(store, rows[:: max(len(rows) // 8, 1)], 16)))
    sizes = [sum(map(len, files)) for files in drawn if isinstance(files, list)]
    locations.require_space(
        out,
        len(rows) * float(np.mean(sizes or 0)),
        f"The files of {count(len(rows), 'face')}",
        "Choose a smaller --size, or fewer faces with --where or --limit.",
    )


def png(pixels: np.ndarray) -> bytes:
    """Grey or RGB."""
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def _crop(extractor: None, face: StoredFace, size: int) -> list[bytes]:
    found, step = face.found(), CROP_SIZE / size
    if found.given:
        return [png(found.given.pixels(size))]
    resize = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])
    return [png(found.region.warp(five_point_map(face.landmarks) @ resize, (size, size)))]


def _texture(extractor: Extractor, face: StoredFace, size: int) -> list[bytes]:
    view = face.view(extractor, size)
    return [png(view.texture), png(view.mask * np.uint8(255))]


export_crops = partial(export_faces, Kind({"crop": ".png"}, _crop, CROP_SIZE, needs_pipeline=False))
export_textures = partial(export_faces, Kind({"texture": ".png", "mask": "_mask.png"}, _texture, 200))


def _is_begun(out: str, record: bytes) -> bool:
    location = locations.join(out, RECORD)
    return locations.exists(location) and locations.read_bytes(location) == record


def file_stems(subjects: pd.Series) -> pd.Series:
    """`subject/row` for each row. Loaders take every folder for a class, so an unlabelled face is in none."""
    folders, taken = {"": ""}, {MANIFEST, RECORD}
    for subject in sorted(set(subjects) - {""}):
        name = stem = re.sub(r"[^\w '(),-]", "_", subject)[:_LONGEST_FOLDER].strip() or "_"
        for number in itertools.count(2):
            # Some disks ignore case and accents' encoding, and Windows reserves a few names.
            if (key := unicodedata.normalize("NFC", name).casefold()) not in taken and not _DEVICE.fullmatch(
                key
            ):
                break
            name = f"{stem}~{number}"
        taken.add(key)
        folders[subject] = f"{name}/"
    return pd.Series(
        [f"{folders[subject]}{row:07}" for row, subject in subjects.items()], subjects.index, object
    )


def _names(kind: Kind, stem: str) -> list[str]:
    return [stem + suffix for suffix in kind.columns.values()]


def _draw_batch(kind: Kind, size: int, extractor: Any, batch: list[StoredFace]) -> list[list[bytes] | str]:
    """Each face's files, or why it has none."""

    def draw(face: StoredFace) -> list[bytes] | str:
        try:
            return kind.draw(extractor, face, size)
        except (OSError, ImageError) as error:
            return f"{face.file[1]} ({error})"

    return list(map(draw, batch))


def _write_batch(
    draw: Callable[..., list[list[bytes] | str]], staging: Staging, extractor: Any, batch: list[StoredFace]
) -> list[list[Staged] | str]:
    return [
        files if isinstance(files, str) else list(map(staging.put, files)) for files in draw(extractor, batch)
    ]


def _write_manifest(kind: Kind, store: Store, out: str, rows: np.ndarray, drawn: pd.Series) -> list[str]:
    """`path` is still the photo's, so that `dfr import` can join by it. Returns the files that it lists."""
    table = store.table(["subject", "yaw", "pitch", "roll"], rows).rename(
        columns=lambda name: name if name == "subject" else f"estimated_{name}"
    )
    table.insert(0, "path", tidy_paths(photo_locations(store, rows), out))
    files = pd.DataFrame([_names(kind, stem) for stem in drawn], drawn.index, list(kind.columns))
    locations.write_bytes(locations.join(out, MANIFEST), csv_bytes(table.join(files)), private=False)
    return files.to_numpy().ravel().tolist()
