"""`dfr.explore`."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import dfr
from dfr import locations
from dfr.datasets import sweeps
from dfr.errors import DfrError, UsageError
from dfr.evaluation import matrix, saved
from dfr.evaluation.forecast import fitted_to_grid
from dfr.evaluation.images import Images
from dfr.evaluation.neighbours import run_matches
from dfr.evaluation.options import Options
from dfr.evaluation.protocols import protocols_for, select_images
from dfr.evaluation.request import Request, run_folder
from dfr.evaluation.result import Evaluation
from dfr.evaluation.runs import Run, image_table
from dfr.keywords import ModelLike, PipelineLike
from dfr.matching.blocks import of_one_clip
from dfr.pipeline.loading import Pipeline
from dfr.plot.album import Album
from dfr.plot.matrix import matrix as draw_matrix
from dfr.status import Status
from dfr.store import matches
from dfr.store.output import read_root
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection
from dfr.store.staleness import matches_of_run

if TYPE_CHECKING:
    from dfr.datasets.query import PhotoInput
    from dfr.verbs.search import Search

# Past this many images, scoring them all takes too long to do unasked.
LARGE = 50_000
_POSE_COLUMNS = ("status", "yaw", "pitch", "label_yaw", "label_pitch", *sweeps.MARKS)


def explore(
    run: StoreLike, *, pipeline: PipelineLike | None = None, model: ModelLike | None = None
) -> "Explorer":
    """Open a run or a store to look at its faces, pairs and errors, as the dashboard does.

    The store's own pipeline lifts faces. Give `pipeline` or `model` if it has moved, or runs your own code.

    >>> explorer = dfr.explore(run)
    >>> explorer.find("synthetic-002").tolist()
    [5, 6, 7, 8, 9]
    >>> sorted(explorer.neighbours(5, count=4)["image"])
    [6, 7, 8, 9]
    """
    return Explorer(Store.of(run), pipeline, model)


class Explorer(Album):
    """A run as it was when opened. Each part is read when first needed, and kept."""

    def __init__(self, store: Store, pipeline: PipelineLike | None, model: ModelLike | None) -> None:
        super().__init__(store, lambda: self._kept("pipeline", self._load_pipeline))
        self.folder = run_folder(store)
        self.name, self.large = PurePath(self.folder).name, store.size > LARGE
        self._method: dict[str, Any] = {"pipeline": pipeline, "model": model}
        self._request = saved.read_json(self.folder, saved.REQUEST)
        self._values: dict[Hashable, Any] = {}
        self._variant = lru_cache(4)(lambda base, options: base.with_options(**vars(options)))
        self._locks: dict[Hashable, threading.Lock] = {}

    def version(self) -> tuple[Any, ...]:
        """Read from the disk. It differs once anything has changed the store, its report or its matches."""
        attrs = (read_root(self.store.url) or {}).get("attributes")
        found = read_root(locations.join(self.folder, matches.RUN_MATCHES))
        return attrs, saved.read_json(self.folder, saved.REQUEST), found

    def is_current(self) -> bool:
        """Whether the store and its report are still as they were opened."""
        return self.version()[:2] == (self.store.attrs, self._request)

    def refreshed(self) -> "Explorer":
        """Itself, or a new explorer if the store or its report has changed since."""
        if self.store.difference:  # only its Dataset can make it again
            self.store.check_unchanged()
            return self
        same = self.store.attrs["state"] and self.is_current()
        return self if same else explore(self.store.url, **self._method)

    def selection_text(self) -> str:
        """The condition and the counts, if the run's evaluations cover only some images."""
        where = Request.remembered_by(self.store).where
        try:
            return self._kept("selection", lambda: Selection.of(self.store, where, self._limit).text)
        except UsageError as error:  # the store has lost a column since
            return str(error)

    def forecast_text(self) -> str:
        """The words that mark a sweep. Any other run has none."""
        return sweeps.FORECAST * sweeps.is_sweep(self.store)

    def progress(self) -> dict[str, Any]:
        """How far each job is, and the failures by cause."""
        counts = np.bincount(self.store.status, minlength=len(Status))
        return {
            "pipeline": self.store.attrs["pipeline"]["name"],
            "images": int(counts.sum() - counts[Status.ERASED]),
            "pending": int(counts[Status.PENDING]),
            "acquired": int(counts[Status.OK]),
            "failures": self.poses().failure_counts(),
            "finished": bool(self.store.attrs["state"]) and not counts[Status.PENDING],
            "matches": matches_of_run(self.store)[0],
            "absent_sources": [
                s["root"] for s in self.store.attrs["sources"] if not locations.exists(s["root"])
            ],
        }

    def report(self) -> dict[str, Any] | None:
        """What `report.json` holds, if it is of the store as it is now."""
        return saved.read_json(self.folder, saved.REPORT_JSON) if self._saved else None

    def poses(self) -> Images:
        """The images' poses and outcomes alone, which are quick to read. `dfr.plot.poses` draws them."""
        names = [name for name in _POSE_COLUMNS if name in self.store.columns]

        def read() -> Images:
            table = self.store.table(names)
            return Images(table, fitted_to_grid(Options(), table), Selection.of(table, "status != pending"))

        return self._kept("poses", read)

    def protocols(self, *, ready: bool = True) -> list[str]:
        """The report's protocol, then the others that suit the store. If `ready`, none that takes long."""
        own = [self._own_protocol] if self._own_protocol else []
        return list(dict.fromkeys(own + ([] if ready and self.large else protocols_for(self.store))))

    def evaluation(self, protocol: str | None = None, **options: Any) -> Evaluation:
        """What `dfr.evaluate` gives for these `options`, from the report's own trials where those will do.

        Another `pose` chooses the gallery again, except in a large run, which says so in its notes.
        """
        protocol = None if protocol == self._own_protocol else protocol
        base = self._kept(("evaluation", protocol), lambda: self._base_evaluation(protocol))
        pose = options.get("pose", base.options.pose)
        if pose != base.options.pose and "rank1" in base.available and not self.large:
            base = self._kept(("evaluation", protocol, pose), lambda: self._evaluate(protocol, pose=pose))
        return self._variant(base, replace(base.options, **options))

    def failures(self, cause: str | None = None) -> pd.DataFrame:
        """The rows without a signature, in a column `image`, with their `cause`."""
        rows = np.flatnonzero(self.poses().selected & ~self.poses().acquired)
        causes = np.array([status.name.lower() for status in Status])[self.store.status[rows]]
        table = pd.DataFrame({"image": rows, "cause": causes})
        return table[table["cause"] == cause] if cause else table

    def find(self, text: str) -> np.ndarray:
        """The rows whose subject is `text` or whose path ends it, or else those that hold its words.

        Case does not count then, nor what parts the words: `tony blair` finds `Tony_Blair`.
        """
        images, text = self._images(), unicodedata.normalize("NFC", text.strip())
        paths, subjects, parts = images.table["path"], images.table["subject"], re.split(r"[/\\]", text)
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        held = set(paths[paths.isin(endings)]) - {""}
        found = (subjects == text) | (paths == max(held, key=len, default=None))
        if not found.any():
            words = r"[\s_/-]*".join(map(re.escape, re.split(r"[\s_/\\-]+", text)))
            found = paths.str.contains(words, case=False) | subjects.str.contains(words, case=False)
        return np.flatnonzero(found & images.selected)

    def photo_id(self, row: int) -> str:
        """A short name for a row's photo, which holds in any store and does not spell the person's."""
        return self._kept(("id", row), lambda: self._photo_ids([row])[0])

    def _photo_ids(self, rows: Any) -> list[str]:
        table = self.store.table(["content_hash", "hint_stamp"], rows)
        unread = table["content_hash"] == ""
        table.loc[unread, "content_hash"] = self.store.read("path", table.index[unread].to_numpy())
        cells = zip(table["content_hash"], table["hint_stamp"], strict=True)
        return [hashlib.sha256(f"{content} {face}".encode()).hexdigest()[:10] for content, face in cells]

    def row_of(self, photo_id: str, row: int) -> int:
        """Where the photo that once had this `row` is now."""
        if 0 <= row < self.store.size and self.photo_id(row) == photo_id:
            return row
        rows = np.flatnonzero(self._kept("ids", lambda: np.array(self._photo_ids(slice(None)))) == photo_id)
        if len(rows) != 1:
            raise DfrError("The photo that this link names is not in this run.")
        return int(rows[0])

    def neighbours(self, row: int, count: int = 10, *, search: bool = True) -> pd.DataFrame | None:
        """A face's nearest `image`s and their `score`, from the run's matches, or else by `search`ing.

        Matches of some images only are used if `search` is off, and `attrs["selection"]` then says so.
        """
        from dfr.jobs.search import best_places, score_store

        self.facts([row])
        found, said = run_matches(self.store), ""
        probes = found.read("probe") if found else np.array([])
        if found and (len(probes) < self.store.size or found.attrs.get("selection")):
            said = found.attrs.get("selection") or f"Selected {len(probes):,} images."
        if found and not (said and search) and len(places := np.flatnonzero(probes == row)):
            rows, scores = (found.read(name, int(places[0])) for name in ("index", "score"))
        elif search:
            rows, said = np.flatnonzero(self.store.status == Status.OK), ""
            scores = score_store(self.store, rows, Run("", self.store).signatures(np.array([row])))[0]
            scores[(rows == row) | of_one_clip(self.store.clips(rows), self.store.clips([row]))] = np.nan
        else:
            return None
        best = best_places(scores, count)
        table = pd.DataFrame({"image": rows[best], "score": scores[best]})
        table.attrs["selection"] = said
        return table

    def search(self, photo: "PhotoInput", **options: Any) -> "Search":
        """`dfr.search` in this store."""
        return dfr.search(self.store, photo, pipeline=self._pipeline(), **options)

    def order(self, by: matrix.Order = "subject") -> np.ndarray:
        """The rows along both sides of the matrix."""
        return self._kept(("order", by), lambda: matrix.order_rows(self._images(), by))

    def matrix(
        self, by: matrix.Order = "subject", top: int = 0, left: int = 0, size: int | None = None
    ) -> tuple[go.Figure, matrix.Window]:
        """A square of the similarity matrix, from places `top` and `left` of the order."""
        ordered, images = self.order(by), self._images()
        if not len(ordered):
            raise DfrError("No image has a signature yet.")
        size = max(min(size or len(ordered), len(ordered)), 1)
        top, left = (max(min(start, len(ordered) - size), 0) for start in (top, left))
        window = matrix.window(Run("", self.store), ordered, range(top, top + size), range(left, left + size))

        def label(rows: np.ndarray) -> list[str]:
            names = zip(images.table["subject"].iloc[rows], rows, images.yaw[rows], strict=True)
            return [
                f"{name or f'#{row}'}" + f" {yaw:+.0f}°" * bool(np.isfinite(yaw)) for name, row, yaw in names
            ]

        return draw_matrix(window, label), window

    @property
    def _saved(self) -> bool:
        return bool(self._request and self._request["about"]["state"] == self.store.state)

    @property
    def _own_protocol(self) -> str | None:
        record = self._request if self._request and self._request.get("of_this_run", True) else {}
        return (record.get("trials") or {}).get("protocol")

    @property
    def _limit(self) -> int | None:
        return self._request["limit"] if self._request and self._saved else None

    def _kept[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = make()
        return self._values[key]

    def _columns(self, names: list[str], rows: np.ndarray) -> pd.DataFrame:
        """From memory where the table is there already, since each row costs a chunk of each column."""
        images = self._values.get("images")
        if images and set(names) <= set(images.table):
            return images.table[names].iloc[rows].rename_axis("image")
        return super()._columns(names, rows)

    def _images(self) -> Images:
        return self._kept("images", lambda: Images(image_table(self.store), Options()))

    def _base_evaluation(self, protocol: str | None) -> Evaluation:
        if self._saved and protocol is None:
            try:
                return self._load_evaluation()
            except DfrError:
                if self.large:
                    raise
        return self._evaluate(protocol)

    def _load_evaluation(self) -> Evaluation:
        request = self._request or {}
        images = select_images(
            self._images().table, Options(**request["options"]), request["where"], request["limit"]
        )
        images.person = self._images().person
        return Evaluation(images, saved.read_trials(self.folder, request), request["about"])

    def _evaluate(self, protocol: str | None, **options: Any) -> Evaluation:
        if self.large and self.store.attrs["state"]:
            raise DfrError(
                f"This run has no current report. Make one: dfr evaluate {self.folder} --out {self.folder}"
            )
        return dfr.evaluate(self.store, protocol, limit=self._limit, **options)

    def _load_pipeline(self) -> Pipeline:
        from dfr.verbs.search import pipeline_of

        return pipeline_of(self.store, **self._method)
