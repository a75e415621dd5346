"""One or several stores, lined up on the images that they share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from dfr.datasets import packs
from dfr.datasets.photos import file_of
from dfr.errors import DfrError, UsageError
from dfr.evaluation.images import CLIP
from dfr.matching.tiles import Signatures
from dfr.status import Status
from dfr.store.identity import identities, same_photos, telling_paths
from dfr.store.reading import Store
from dfr.store.schema import RUN_STORE

_NOT_FOR_GROUPING = ("detail", "content_hash")
# These pipelines only prepare pixels. In a table, their name would credit another method.
_FAMILIES = ("arcface", "adaface", "magface", "facenet")


@dataclass(frozen=True)
class Run:
    """A store, addressed by the first run's row numbers. `rows` maps those to its own; -1 if it lacks one."""

    name: str
    store: Store
    rows: np.ndarray | None = None

    def read(self, name: str, missing: Any) -> np.ndarray:
        values = self.store.read(name)
        return values if self.rows is None else np.where(self.rows >= 0, values[self.rows], missing)

    def own_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.rows is None else self.rows[rows]

    def signatures(self, rows: np.ndarray) -> Signatures:
        own = self.own_rows(rows)
        return Signatures(self.store.signatures(own), self.store.read("yaw", own))


def line_up(stores: Sequence[Any] | Mapping[str, Any]) -> tuple[list[Run], pd.DataFrame]:
    """The runs, and one table of images for all. An image that any run lacks has the status ERASED."""
    opened = [Store.of(store) for store in (stores.values() if isinstance(stores, Mapping) else stores)]
    if not opened:
        raise UsageError("Give at least one store.")
    for store in opened:
        if pending := np.count_nonzero(store.status == Status.PENDING):
            raise DfrError(
                f"{store.url} is unfinished: {pending:,} images are pending. "
                "If its extraction has stopped, the same command resumes it."
            )
    names = list(stores) if isinstance(stores, Mapping) else _names(opened)
    table = image_table(opened[0])
    runs = [Run(names[0], opened[0])]
    photos = identities(opened[0]) if len(opened) > 1 else None
    for name, store in zip(names[1:], opened[1:], strict=True):
        runs.append(run := Run(name, store, same_photos(photos, identities(store))))
        _check_same_packs(runs[0], run)
        status = run.read("status", Status.ERASED)
        table.loc[status == Status.ERASED, "status"] = Status.ERASED.value
        differs = (run.read("subject", "") != table["subject"]) & (table["status"] != Status.ERASED)
        if differs.any():
            raise DfrError(f"{names[0]} and {name} give {table['path'][differs].iloc[0]} different subjects.")
        table = table.fillna({angle: pd.Series(run.read(angle, np.nan)) for angle in ("yaw", "pitch")})
    if len(runs) > 1 and (table["status"] == Status.ERASED).all():
        raise DfrError("These runs share no image. No two of their files have the same place, bytes or path.")
    return runs, table


def _check_same_packs(first: Run, run: Run) -> None:
    """A pack's images are named by their place, so in another pack the same name is another person."""
    for name in sorted(set(first.store.pair_protocols) & set(run.store.pair_protocols)):
        if not name.lower().endswith(packs.SUFFIX):
            continue
        ours, theirs = first.store.pairs(name), run.store.pairs(name)
        if np.array_equal(ours["same"], theirs["same"]):
            rows, own = (pairs[["first", "second"]].to_numpy() for pairs in (ours, theirs))
            tied = run.own_rows(rows)
            if ((tied == own) | (rows < 0) | (tied < 0) | (own < 0)).all():
                continue
        raise DfrError(
            f"{first.name} and {run.name} were run on different packs named {name}, whose pairs differ. "
            "Run both on the same file."
        )


def image_table(store: Store) -> pd.DataFrame:
    """The columns that trials can be selected and grouped by. Each is converted before the next is read."""
    names = (name for name in store.columns if name not in _NOT_FOR_GROUPING)
    table = pd.DataFrame({name: pd.Series(store.read(name)) for name in names}, copy=False)
    if (clips := store.clips()).any():
        # Copies of a clip go by one name, and clips of one name in two sources by two.
        frames = np.flatnonzero(clips)
        files = pd.Series(telling_paths(store, frames), frames, str).map(file_of)
        table[CLIP] = files.groupby(clips[frames]).transform("min").reindex(table.index, fill_value="")
    return table


def model_of(store: Store) -> str | None:
    """The file's or module's name, if a network was given to the pipeline."""
    model = (store.attrs["pipeline"]["origin"] or {}).get("model")
    return model and re.split(r"[/\\:]", model)[-1]


def _method_name(store: Store) -> str:
    name, model = store.attrs["pipeline"]["name"], model_of(store)
    return PurePosixPath(model).stem if model and name in _FAMILIES else name


def _names(stores: list[Store]) -> list[str]:
    paths = [PurePosixPath(store.url.replace("\\", "/").removesuffix(f"/{RUN_STORE}")) for store in stores]
    for names in (
        list(map(_method_name, stores)),
        [path.name.removesuffix(".zarr") for path in paths],
        list(map(str, paths)),
    ):
        if len(set(names)) == len(names):
            return names
    raise UsageError("The same store is given twice. To compare Datasets of one store, name them in a dict.")
