"""`dfr.explore`."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import plotly.graph_objects as go

import dfr
from dfr import locations
from dfr.errors import DfrError
from dfr.evaluation import matrix, saved
from dfr.evaluation.images import Images
from dfr.evaluation.neighbours import run_matches
from dfr.evaluation.options import Options
from dfr.evaluation.protocols import protocols_for, select_images
from dfr.evaluation.result import Evaluation
from dfr.evaluation.runs import Run, image_table
from dfr.pipeline.loading import Pipeline
from dfr.plot.album import Album
from dfr.plot.matrix import matrix as draw_matrix
from dfr.status import Status
from dfr.store import matches, schema
from dfr.store.output import kind_of, read_root
from dfr.store.reading import Store
from dfr.store.selection import Selection

Value = TypeVar("Value")
# Past this many images, scoring them all takes too long to do unasked.
LARGE = 50_000
_POSE_COLUMNS = ("status", "yaw", "pitch", "label_yaw", "label_pitch")


def explore(run: Any, *, pipeline: Any = None, model: str | None = None) -> "Explorer":
    """Open a run or a store to look at its faces, pairs and errors, as the dashboard does.

    The store's own pipeline lifts faces. Give `pipeline` or `model` if it has moved, or runs your own code.
    """
    return Explorer(Store.of(run), pipeline, model)


class Explorer(Album):
    """A run as it was when opened. Each part is read when first needed, and kept."""

    def __init__(self, store: Store, pipeline: Any, model: str | None) -> None:
        super().__init__(store, lambda: self._kept("pipeline", self._load_pipeline))
        self.folder = store.url.removesuffix(schema.RUN_STORE)[:-1] if self._is_run else store.url
        self.name, self.large = PurePath(self.folder).name, store.size > LARGE
        self._method = {"pipeline": pipeline, "model": model}
        self._request = saved.read_json(self.folder, saved.REQUEST)
        self._values: dict[Hashable, Any] = {}
        self._variant = lru_cache(4)(lambda base, options: base.with_options(**vars(options)))
        self._locks: dict[Hashable, threading.Lock] = {}

    def refreshed(self) -> "Explorer":
        """Itself, or a new explorer if the store or its report has changed since."""
        attrs = (read_root(self.store.url) or {}).get("attributes")
        same = attrs == self.store.attrs and saved.read_json(self.folder, saved.REQUEST) == self._request
        return self if same and self.store.attrs["state"] else explore(self.store.url, **self._method)

    def progress(self) -> dict[str, Any]:
        """How far each job is, and the failures by cause."""
        counts = np.bincount(self.store.status, minlength=len(Status))
        url = locations.join(self.folder, matches.RUN_MATCHES)
        matching = (
            "absent" if kind_of(url) != matches.MATCHES else "done" if run_matches(self.store) else "stale"
        )
        return {
            "pipeline": self.store.attrs["pipeline"]["name"],
            "images": int(counts.sum() - counts[Status.ERASED]),
            "pending": int(counts[Status.PENDING]),
            "acquired": int(counts[Status.OK]),
            "failures": self.poses().failure_counts(),
            "finished": bool(self.store.attrs["state"]) and not counts[Status.PENDING],
            "matches": "unfinished" if matching == "stale" and not matches.Result(url).finished else matching,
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
        return self._kept(
            "poses",
            lambda: Images(
                table := self.store.table(names), Options(), Selection.of(table, "status != pending")
            ),
        )

    def protocols(self, *, ready: bool = True) -> list[str]:
        """The protocols that suit the store. If `ready`, the report's first, and none that takes long."""
        if not ready:
            return protocols_for(self.store)
        own = (
            [self._request["trials"]["protocol"]]
            if self._saved and self._request and self._request["trials"]
            else []
        )
        return list(dict.fromkeys(own + ([] if self.large else protocols_for(self.store))))

    def evaluation(self, protocol: str | None = None, **options: Any) -> Evaluation:
        """The report's own trials where they are current, else new ones. `options` are `dfr.evaluate`'s."""
        own = (
            self._saved
            and self._request
            and protocol in (None, (self._request["trials"] or {}).get("protocol"))
        )
        base = self._kept(
            ("evaluation", None if own else protocol),
            self._load_evaluation if own else lambda: self._evaluate(protocol),
        )
        return self._variant(base, replace(base.options, **options))

    def failures(self, cause: str | None = None) -> pd.DataFrame:
        """The rows without a signature, in a column `image`, with their `cause`."""
        rows = np.flatnonzero(self.poses().selected & ~self.poses().acquired)
        causes = np.array([status.name.lower() for status in Status])[self.store.status[rows]]
        table = pd.DataFrame({"image": rows, "cause": causes})
        return table[table["cause"] == cause] if cause else table

    def find(self, text: str) -> np.ndarray:
        """The rows whose path or subject is `text`, or else contains it."""
        table = self._images().table
        exact = (table["path"] == text) | (table["subject"] == text)
        if exact.any():
            return np.flatnonzero(exact & self._images().selected)
        return np.flatnonzero(
            table["path"].str.contains(text, regex=False) | table["subject"].str.contains(text, regex=False)
        )

    def neighbours(self, row: int, count: int = 10, *, search: bool = True) -> pd.DataFrame | None:
        """A face's nearest `image`s and their `score`, from the run's matches, or else by `search`ing."""
        from dfr.jobs.search import best_places, score_store

        self.facts([row])
        found = run_matches(self.store)
        if found and len(places := np.flatnonzero(found.read("probe") == row)):
            rows, scores = (found.read(name, int(places[0])) for name in ("index", "score"))
        elif search:
            rows = np.flatnonzero(self.store.status == Status.OK)
            scores = score_store(self.store, rows, Run("", self.store).signatures(np.array([row])))[0]
            scores[rows == row] = np.nan
        else:
            return None
        best = best_places(scores, count)
        return pd.DataFrame({"image": rows[best], "score": scores[best]})

    def search(self, photo: Any, **options: Any) -> Any:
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
    def _is_run(self) -> bool:
        return PurePath(self.store.url).name == schema.RUN_STORE

    @property
    def _saved(self) -> bool:
        return bool(self._request and self._request["about"]["state"] == self.store.state)

    def _kept(self, key: Hashable, make: Callable[[], Value]) -> Value:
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

    def _load_evaluation(self) -> Evaluation:
        request = self._request or {}
        images = select_images(
            self._images().table, Options(**request["options"]), request["where"], request["limit"]
        )
        images.person = self._images().person
        return Evaluation(images, saved.read_trials(self.folder, request), request["about"])

    def _evaluate(self, protocol: str | None) -> Evaluation:
        if self.large and self.store.attrs["state"]:
            raise DfrError(
                f"This run has no current report. Make one: dfr evaluate {self.folder} --out {self.folder}"
            )
        return dfr.evaluate(self.store, protocol)

    def _load_pipeline(self) -> Pipeline:
        from dfr.verbs.search import pipeline_of

        return pipeline_of(self.store, **self._method)
