"""Histograms of all pairs within one store: where each pair is counted, and the counts so far."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dfr.errors import UsageError
from dfr.jobs.match.plan import sample_scores
from dfr.matching.reductions import Bins, Labels
from dfr.store.reading import Store

MOST_CELLS = 1 << 26


@dataclass(frozen=True)
class Binning:
    """Pairs go to counts[probe group, gallery group, mated, slot]. `labels` cover every row of the store.

    A symmetric rule counts each pair once, and an asymmetric one in both orders. `Tally` explains the slots.
    """

    labels: Labels
    bins: Bins
    key: str  # differs whenever the counts would

    @classmethod
    def of(cls, store: Store, rows: np.ndarray, labels: Labels, bins: int) -> "Binning":
        """Count only `rows`, which `labels` describe. The store's threshold lies on an edge."""
        every = Labels(*np.full((3, store.size), -1, np.int32), turn=np.zeros(store.size, np.float32))  # type: ignore[misc]
        digest = hashlib.sha256(f"{store.state} {store.scoring.model_dump_json()} {bins}".encode())
        for column, given in zip(every, labels, strict=True):
            column[rows] = np.where(np.isnan(given), -np.inf, given)
            digest.update(column.data)
        binning = cls(every, _bins(store, rows, bins), digest.hexdigest())
        if np.prod(shape := binning.shape) > MOST_CELLS:
            raise UsageError(
                f"{shape[0]:,} × {shape[1]:,} groups are too many for all pairs. Use coarser groups."
            )
        return binning

    @cached_property
    def shape(self) -> tuple[int, ...]:
        groups = (int(group.max(initial=0)) + 1 for group in self.labels[:2])
        return *groups, 2, 1 + self.bins.total

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(np.maximum(self.labels.probe_group, self.labels.gallery_group) >= 0)


class Histograms:
    """The driver's counts. `tasks` is how many have begun to be added to them."""

    def __init__(self, binning: Binning) -> None:
        self.binning, self.counts, self.tasks = binning, np.zeros(binning.shape, np.int64), 0

    def add(self, cells: np.ndarray, counts: np.ndarray) -> None:
        self.tasks += 1
        self.counts.reshape(-1)[cells] += counts

    def saved(self) -> dict[str, np.ndarray]:
        cells, counts = filled(self.counts)
        facts = {"key": np.array(self.binning.key), "tasks": np.array(self.tasks)}
        return facts | {"bins": np.array(self.binning.bins), "cells": cells, "counts": counts}

    def restore(self, saved: Mapping[str, np.ndarray]) -> bool:
        """Start from saved counts, if they are of this binning."""
        if str(saved.get("key")) != self.binning.key:
            return False
        # Another machine's rounding may have placed the edges a little differently.
        total, below, anchor, width = saved["bins"].tolist()
        self.binning = replace(self.binning, bins=Bins(int(total), int(below), anchor, width))
        self.tasks = int(saved["tasks"])
        self.counts.reshape(-1)[saved["cells"]] = saved["counts"]
        return True


def filled(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat places that are not zero, and their counts."""
    cells = np.flatnonzero(counts != 0).astype(np.int32)
    return cells, counts.reshape(-1)[cells]


def _bins(store: Store, rows: np.ndarray, total: int) -> Bins:
    threshold = store.scoring.threshold
    scores = np.concatenate([*sample_scores(store, rows), [] if threshold is None else [threshold]])
    low, high = (float(np.nanmin(scores)), float(np.nanmax(scores))) if len(scores) else (-1.0, 1.0)
    margin = 0.02 * (high - low) or 1.0
    width = (high - low + 2 * margin) / total
    anchor = low - margin if threshold is None else threshold
    return Bins(total, round((anchor - low + margin) / width), anchor, width)
