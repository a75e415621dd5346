"""A worker's part of extraction: read a task's photos, run the pipelines, and write the chunks it owns."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dfr.datasets import photos
from dfr.datasets.annotated import annotation_digest, parse_annotation
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.jobs.extract.files import Item, Loaded, items_of, load
from dfr.jobs.extract.geometry import StoredGeometry, geometry_of
from dfr.matching.scoring import Scoring
from dfr.pipeline.face import Annotation, Face
from dfr.status import ImageError, Status
from dfr.store import schema
from dfr.store.chunks import encode_chunk, is_plain
from dfr.store.forgotten import Forgotten
from dfr.store.schema import Role
from dfr.store.staging import Staged, Staging

if TYPE_CHECKING:
    from dfr.pipeline.loading import Pipeline
    from dfr.store.reading import Store

TOGETHER = 32  # photos that go through each stage in turn
_PIXELS_TOGETHER = 8_000_000

Row = dict[str, Any]


class Output(NamedTuple):
    """A store, as far as its workers need to know it."""

    pipeline: "Pipeline"
    url: str
    documents: dict[str, Any]
    staging: Staging

    @property
    def arrays(self) -> dict[str, int]:
        """The variables with many values per image, which are nearly all of a row, and their chunks' rows."""
        return {
            name: document["chunk_grid"]["configuration"]["chunk_shape"][0]
            for name, document in self.documents.items()
            if document["attributes"].get("role") == Role.FACE.value and len(document["shape"]) > 1
        }

    @property
    def block_rows(self) -> int:
        """A block is a run of rows that makes up whole chunks of every array."""
        return max(self.arrays.values())

    def takes_blocks_of(self, rows: int) -> bool:
        """Whether workers can write such blocks. Another program may have chunked the store anew."""
        fit = (is_plain(self.documents[name]) and rows % step == 0 for name, step in self.arrays.items())
        return bool(self.staging.folder) and self.block_rows == rows and all(fit)


class Task(NamedTuple):
    """Rows with their `items`, whose values go back to the driver; or else whole blocks.

    The worker reads the blocks' items from the store, and writes their arrays. It stops after `seconds`.
    """

    rows: np.ndarray
    items: list[Item] | None = None
    seconds: float = math.inf


class Batch(NamedTuple):
    """Finished rows of one store. A row that is still PENDING was unchanged, and has only its `file_stamp`.

    The arrays are among the `columns`, or else in `chunks`, by their file in the store.
    """

    rows: np.ndarray
    columns: dict[str, np.ndarray]
    chunks: dict[str, Staged]


class Result(NamedTuple):
    batches: list[list[Batch]]  # by part of the task, then by output
    seconds: float


class _Opened(NamedTuple):
    rows: list[Row]  # by output
    photo: Photo
    annotation: Annotation
    is_marked: bool  # by the user, so that there is no search to share


class Worker:
    """The outputs have the same rows, so each photo is read, decoded and searched once for all of them.

    Their pipelines find faces alike, and as did that of the store `geometry`, if one is given.
    """

    def __init__(
        self, outputs: Sequence[Output], roots: list[str], forgotten: Forgotten, geometry: "Store | None"
    ) -> None:
        from dfr.pipeline.extractor import Extractor

        self._outputs, self._roots, self._forgotten = outputs, roots, forgotten
        self._geometry = geometry
        self._extractors = [Extractor(output.pipeline) for output in outputs]

    def extract(self, task: Task) -> Result:
        """Blocks that cannot be written are left undone, for the driver to send with their items."""
        started, first = time.perf_counter(), self._outputs[0]
        if task.items is not None:
            return Result([self._batches(task.rows, load(task.items))], time.perf_counter() - started)
        batches: list[list[Batch]] = []
        if all(output.staging.is_writable() for output in self._outputs):
            listed = items_of(first.url, first.documents, self._roots, task.rows)
            starts = np.flatnonzero(np.diff(task.rows // first.block_rows, prepend=-1))
            for start, rows in zip(starts, np.split(task.rows, starts[1:]), strict=True):
                files = load(listed[start : start + len(rows)])
                batches.append(self._batches(rows, files, deadline=started + task.seconds))
                if len(batches[-1][0].rows) < len(rows):
                    break
                batches[-1] = list(map(_staged, self._outputs, batches[-1], strict=True))
        return Result(batches, time.perf_counter() - started)

    def _batches(
        self, numbers: np.ndarray, files: Iterable[Loaded], deadline: float = math.inf
    ) -> list[Batch]:
        done: list[list[Row]] = []
        waiting: list[_Opened] = []
        known = geometry_of(self._geometry, numbers) if self._geometry else {}
        for loaded in files:
            row, opened = self._open(loaded, known)
            done.append(rows := [dict(row) for _ in self._outputs])
            waiting += [_Opened(rows, *opened, is_marked=bool(loaded.item.landmarks))] if opened else []
            if (
                len(waiting) == TOGETHER
                or sum(math.prod(each.photo.size) for each in waiting) > _PIXELS_TOGETHER
            ):
                self._fill(waiting)
                waiting = []
                if time.perf_counter() > deadline:
                    break
        self._fill(waiting)
        return [
            batch_of(output.pipeline.scoring, numbers[: len(done)], rows)
            for output, rows in zip(self._outputs, zip(*done, strict=True), strict=True)
        ]

    def _open(
        self, loaded: Loaded, known: Mapping[tuple[str, int], StoredGeometry]
    ) -> tuple[Row, tuple[Photo, Annotation] | None]:
        """The row so far, and the photo if it has to be extracted."""
        item, file_etag, data, content_hash = loaded
        row: Row = {
            "file_stamp": file_etag,
            "hint_stamp": annotation_digest(item.box, item.landmarks, item.path),
        }
        row["content_hash"] = content_hash
        try:
            if self._forgotten and self._forgotten.has("content", [row["content_hash"]])[0]:
                return {"status": Status.ERASED}, None
            if content_hash and content_hash == item.known_hash:
                return row, None
            if isinstance(data, ImageError):
                raise data
            if item.head and item.head.content_hash != content_hash:
                raise ImageError(Status.UNREADABLE, "its photo has changed since it was read")
            photo = photos.picture_of(item.path, data, item.head)
            # A view is searched as a camera's picture would be. The annotation is of its photo.
            annotation = Annotation() if item.head else parse_annotation(item.box, item.landmarks)
            if not item.landmarks and (stored := known.get((row["content_hash"], row["hint_stamp"]))):
                annotation = replace(annotation, found=stored.found_in(photo))
            return row, (photo, annotation)
        except DfrError:
            raise
        except Exception as error:
            return row | failure(error), None

    def _fill(self, opened: list[_Opened]) -> None:
        if len(self._outputs) > 1:
            # If a photo breaks the search, each pipeline searches for itself, and finds the one to blame.
            with suppress(Exception):
                opened = self._searched(opened)
        for place in range(len(self._outputs)):
            self._fill_output(place, opened)

    def _searched(self, opened: list[_Opened]) -> list[_Opened]:
        found = iter(
            self._extractors[0].find_batch(
                [(each.photo, each.annotation) for each in opened if not each.is_marked]
            )
        )
        return [
            each if each.is_marked else each._replace(annotation=replace(each.annotation, found=next(found)))
            for each in opened
        ]

    def _fill_output(self, place: int, opened: list[_Opened]) -> None:
        try:
            outcomes = self._extractors[place].extract_batch(
                [(each.photo, each.annotation) for each in opened]
            )
        except DfrError:
            raise
        except Exception as error:
            if len(opened) == 1:
                opened[0].rows[place].update(failure(error))
            else:  # one by one, only the photo to blame fails
                for each in opened:
                    self._fill_output(place, [each])
            return
        for each, outcome in zip(opened, outcomes, strict=True):
            each.rows[place].update(
                failure(outcome) if isinstance(outcome, ImageError) else _success(outcome)
            )


def failure(error: Exception) -> Row:
    if isinstance(error, ImageError):
        return {"status": error.status, "detail": error.detail}
    if isinstance(error, MemoryError):
        return {"status": Status.UNREADABLE, "detail": "out of memory"}
    return {"status": Status.CRASHED, "detail": photos.escape(f"{type(error).__name__}: {error}")[:300]}


def _success(face: Face) -> Row:
    row: Row = {"status": Status.OK}
    for name, variable in schema.FIXED.items():
        if variable.role is Role.FACE:
            row[name] = getattr(face, schema.FACE_FIELDS.get(name, name))
    for part, patches in face.signature.items():
        row.update(zip(schema.signature_names(part), patches, strict=True))
    return row


def batch_of(scoring: Scoring, numbers: np.ndarray, rows: Sequence[Row]) -> Batch:
    columns = {}
    for variable in (*schema.FIXED.values(), *schema.signature_variables(scoring)):
        if variable.role is not Role.LABEL or variable.name == "status":
            column = columns[variable.name] = variable.blank(len(rows))
            for place, row in enumerate(rows):
                if variable.name in row:
                    column[place] = row[variable.name]
    return Batch(numbers, columns, {})


def _staged(output: Output, batch: Batch) -> Batch:
    """The batch of one block, with its arrays written. The block's other rows have no face, and are blank."""
    return batch._replace(chunks={key: output.staging.put(data) for key, data in _chunks(output, batch)})


def _chunks(output: Output, batch: Batch) -> Iterator[tuple[str, bytes]]:
    first = batch.rows[0] // output.block_rows * output.block_rows
    for name, step in output.arrays.items():
        document, values = output.documents[name], batch.columns.pop(name)
        for start in range(first, min(first + output.block_rows, document["shape"][0]), step):
            own = (batch.rows >= start) & (batch.rows < start + step)
            yield encode_chunk(name, document, (start,), values[own], at=batch.rows[own] - start)
