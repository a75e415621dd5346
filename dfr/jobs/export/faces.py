"""Files for each face of a store, drawn again from its photo and its stored geometry."""

import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, get_args

import cv2
import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.manifests import tidy_paths
from dfr.datasets.photos import shard_of
from dfr.datasets.spreadsheets import csv_bytes
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.execution.pool import task_size
from dfr.features.embedding import CROP_SIZE, five_point_map
from dfr.geometry.filling import Fill
from dfr.jobs.export.archives import write_archives
from dfr.jobs.store_pipeline import pipeline_of
from dfr.jobs.stored_faces import StoredFace, report_unread, stored_faces
from dfr.keywords import PipelineLike
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import Pipeline
from dfr.progress import progress
from dfr.status import ImageError
from dfr.store.derived import register
from dfr.store.identity import photo_locations
from dfr.store.lock import writer_lock
from dfr.store.output import claim_empty_folder
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection
from dfr.store.staging import Staged, Staging, staging_in
from dfr.words import count

MANIFEST, RECORD = "manifest.csv", "export.json"
FORMATS = ("folders", "webdataset", "recordio")
MEANS = "means"  # the format in the record of mean faces
LARGEST_SIZE = 1024
_MOST_BYTES_PER_FACE = 5 * LARGEST_SIZE**2
_LONGEST_FOLDER, _DEVICE = 60, re.compile(r"con|prn|aux|nul|(com|lpt)\d")
_TASK_PIXELS, _SECONDS_PER_FACE = 4 << 20, 0.004


class Kind(NamedTuple):
    """`draw(extractor, face, size)` returns a file for each of `columns`, which give the suffixes."""

    columns: dict[str, str]
    draw: Callable[..., list[bytes]]
    size: int
    fills: bool = False  # whether `draw` takes a `fill` for what the photo hides

    def at(self, size: int | None) -> "Kind":
        return self if size is None else self._replace(size=checked_size(size))


def export_faces(
    kind: Kind,
    store: StoreLike,
    out: str,
    *,
    size: int | None = None,
    fill: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    pipeline: PipelineLike | None = None,
    model: str | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """Fill a folder, and list every selected image in its manifest. Calling it again resumes."""
    opened, kind = Store.of(store), kind.at(size)
    if fill is not None:
        if not kind.fills or fill not in get_args(Fill):
            raise UsageError(
                f"Only mesh and frontal take a fill, which is one of: {', '.join(get_args(Fill))}."
            )
        kind = kind._replace(draw=partial(kind.draw, fill=fill))
    selection = Selection.of(opened, where, limit).announced()
    lines, execution = opened.table(["subject"], selection.rows), Execution.of(workers, scheduler)
    method = partial(pipeline_of, opened, pipeline, model, for_drawing=True)
    return write_faces(kind, opened, out, selection, lines, execution, method=method)


def write_faces(
    kind: Kind,
    store: Store,
    out: str,
    selection: Selection,
    lines: pd.DataFrame,
    execution: Execution,
    *,
    format: str = "folders",
    method: Callable[[], Pipeline | None] = lambda: None,
) -> list[str]:
    """Draw the rows that index `lines`, which gives their `subject` and perhaps their `split`.

    Folders resume, and archives start again. `method` loads the pipeline, if `kind` needs it.
    """
    faces = lines[has_face(store, lines.index.to_numpy())]
    if faces.empty or not store.attrs["sources"]:
        where = f" where {selection.where}" if selection.where else ""
        raise DfrError(f"{store.url} has no located face to export{where}.")
    loaded, draw = method(), partial(_draw_batch, kind)
    digest = hashlib.sha256(pd.util.hash_pandas_object(lines).to_numpy().tobytes()).hexdigest()
    job = [list(kind.columns), getattr(kind.draw, "keywords", {}), store.state, digest]
    record = {"dfr_kind": "export", "store": store.url, "format": format, "size": kind.size, "job": job}
    files = _file_names(kind, faces) if format == "folders" else pd.DataFrame(index=faces.index)
    with writer_lock(out) as lock:
        is_begun = export_record(out) == record
        present = locations.files_under(out) if is_begun else []
        is_done = files.isin(set(present)).all(axis=1) & (format == "folders")
        missing = faces.index[~is_done].to_numpy()
        check_room(store, missing, out, lambda sample: draw(loaded and Extractor(loaded), sample))
        if not is_begun:
            begin_export(out, record)
        register(store, "faces", out)
        store.check_unchanged()
        failures: dict[int, str] = {}
        needs = [source["root"] for source in store.attrs["sources"]]
        with (
            staging_in(out) as staging,
            execution.pool(seconds=len(missing) * _SECONDS_PER_FACE, needs=needs) as pool,
            progress(len(faces), "exporting", done=len(faces) - len(missing)) as bar,
        ):

            def drawn(rows: np.ndarray, through: Staging) -> Iterator[tuple[int, list[Any]]]:
                tasks = stored_faces(store, rows, task_size(len(rows), pool, _TASK_PIXELS // kind.size**2))
                work, setup = partial(_write_batch, draw, through), lambda: loaded and Extractor(loaded)
                for batch, results in pool.map(work, tasks, setup=setup, in_order=format != "folders"):
                    lock.check()
                    for face, result in zip(batch, results, strict=True):
                        if isinstance(result, str):
                            failures[face.row] = result
                        else:
                            yield face.row, result
                    bar.update(len(batch))

            def images(rows: np.ndarray) -> Iterator[tuple[int, bytes]]:
                return ((row, image) for row, (image,) in drawn(rows, Staging("")))

            if format == "folders":
                names = dict(zip(files.index, files.to_numpy(), strict=True))
                for row, staged in drawn(missing, staging):
                    for name, file in zip(names[row], staged, strict=True):
                        staging.commit(file, locations.join(out, name))
            else:
                lines = lines.assign(**{"class": _classes(lines)})
                files[next(iter(kind.columns))] = write_archives(format, out, lines, kind.size, images)
        report_unread(len(failures), len(faces), failures[min(failures)] if failures else "")
        files = files.drop(list(failures))
        _write_manifest(store, out, lines.join(files))
        selection.write_note(out)
    written = files.to_numpy().ravel().tolist()
    written = written if format == "folders" else sorted(set(map(shard_of, written)))
    return [locations.join(out, name) for name in (MANIFEST, *written)]


def has_face(store: Store, rows: np.ndarray) -> np.ndarray:
    return ~np.isnan(store.read("face_size", rows))


def begin_export(out: str, record: dict[str, Any]) -> None:
    claim_empty_folder(out)
    locations.write_bytes(locations.join(out, RECORD), json.dumps(record).encode(), private=False)


def export_record(out: str) -> dict[str, Any] | None:
    """What a folder of exported faces was made from."""
    try:
        record = json.loads(locations.read_bytes(locations.join(out, RECORD)))
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    return record if isinstance(record, dict) and record.get("dfr_kind") == "export" else None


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


CROPS = Kind({"crop": ".png"}, _crop, CROP_SIZE)
export_textures = partial(export_faces, Kind({"texture": ".png", "mask": "_mask.png"}, _texture, 200))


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


def _file_names(kind: Kind, faces: pd.DataFrame) -> pd.DataFrame:
    stems = file_stems(faces["subject"])
    stems = faces["split"].astype(object) + "/" + stems if "split" in faces else stems
    return pd.DataFrame({column: stems + suffix for column, suffix in kind.columns.items()})


def _classes(lines: pd.DataFrame) -> pd.Series:
    """Each split numbers its own people from 0, in the order of their names."""
    parts = lines["subject"].groupby(lines.get("split", pd.Series("", lines.index)))
    return parts.transform(lambda subjects: pd.factorize(subjects, sort=True)[0]).astype(int)


def _draw_batch(kind: Kind, extractor: Any, batch: list[StoredFace]) -> list[list[bytes] | str]:
    """Each face's files, or why it has none."""

    def draw(face: StoredFace) -> list[bytes] | str:
        try:
            return kind.draw(extractor, face, kind.size)
        except (OSError, ImageError) as error:
            return f"{face.file[1]} ({error})"

    return list(map(draw, batch))


def _write_batch(
    draw: Callable[..., list[list[bytes] | str]], staging: Staging, extractor: Any, batch: list[StoredFace]
) -> list[list[Staged] | str]:
    return [
        files if isinstance(files, str) else list(map(staging.put, files)) for files in draw(extractor, batch)
    ]


def _write_manifest(store: Store, out: str, lines: pd.DataFrame) -> None:
    """`path` is still the photo's, so that `dfr import` can join by it."""
    rows = lines.index.to_numpy()
    poses = store.table(["yaw", "pitch", "roll"], rows).add_prefix("estimated_")
    table = pd.concat([lines["subject"], poses, lines.drop(columns="subject")], axis=1)
    table.insert(0, "path", tidy_paths(photo_locations(store, rows), out))
    locations.write_bytes(locations.join(out, MANIFEST), csv_bytes(table), private=False)
