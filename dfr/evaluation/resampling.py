"""Confidence intervals that resample people, since one person's photos are not independent trials."""

import math
import warnings
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

REPLICATES = 400
_TESTING_REPLICATES = 1000
# Larger populations are dealt into this many groups, and whole groups are resampled.
MOST_UNITS = 64
_Z = 1.959964


def deal_people(person: np.ndarray, used: np.ndarray, most: int = MOST_UNITS) -> np.ndarray:
    """Each image's resampling unit, from 0, dealt evenly among the people of the `used` images."""
    people = np.flatnonzero(np.bincount(person[used]))
    unit = np.zeros(person.max(initial=0) + 1, np.int16)
    unit[np.random.default_rng(0).permutation(people)] = np.arange(len(people)) % most
    return unit[person]


def resampled_sums(
    first: np.ndarray, second: np.ndarray, cell: np.ndarray, values: np.ndarray, draws: np.ndarray, cells: int
) -> np.ndarray:
    """Sums of `values` per cell in each replicate of `draws`, as (cells, replicates)."""
    units = math.isqrt(len(draws))
    pair = first.astype(np.int64) * units + second
    if cells * units**2 < 8 * len(pair):  # counting is quicker than the sparse constructor's sort
        table = np.bincount(cell.astype(np.int64) * units**2 + pair, values, cells * units**2)
        used = np.flatnonzero(table.reshape(cells, units**2).any(axis=0))
        return table.reshape(cells, units**2)[:, used] @ draws[used]
    sums = sparse.csr_array((values, (cell, pair)), shape=(cells, units**2))
    return np.asarray(sums @ draws)


def percentiles(replicates: np.ndarray, units: int) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval along the last axis, over the replicates that have a value.

    With few units plain percentiles are too narrow, so they are widened as Student's t would be.
    """
    spare = max(units - 1, 1)
    tail = ndtr(np.sqrt(units / spare) * stdtrit(spare, 0.025))
    ordered = np.sort(replicates, axis=-1)
    last = np.maximum(np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, np.rint(q * last).astype(int), -1) for q in (tail, 1 - tail))
    return low[..., 0], high[..., 0]


def wilson(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval if trials were independent. It keeps a width where resampling sees no error."""
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = events + _Z**2 / 2
        half = _Z * np.sqrt(events * (trials - events) / trials + _Z**2 / 4)
    low, high = (centre - half) / (trials + _Z**2), (centre + half) / (trials + _Z**2)
    return low * (events > 0), np.where(events < trials, high, np.rint(high))


@lru_cache(maxsize=4)
def pair_draws(units: int) -> np.ndarray:
    """How often the trials of each two units count in each replicate, as (units², replicates).

    A trial between two units counts as often as both were drawn; one within a unit, as often as it was.
    """
    return _drawn_pairs(units, REPLICATES)


@lru_cache(maxsize=1)
def testing_draws(units: int) -> np.ndarray:
    """Replicates as in `pair_draws`, then as many that draw each two different units on their own."""
    first, second = np.triu_indices(units, 1)
    alone = np.ones((units, units, _TESTING_REPLICATES))
    counts = np.random.default_rng(1).poisson(size=(len(first), _TESTING_REPLICATES))
    alone[first, second] = alone[second, first] = counts
    return np.hstack([_drawn_pairs(units, _TESTING_REPLICATES), alone.reshape(units**2, -1)])


def variance_between_people(replicates: np.ndarray, units: int) -> np.ndarray:
    """The variance of figures whose replicates of `testing_draws` lie along the last axis.

    Drawing people counts the luck of a pair of strangers three times: once for each, and once for the pair.
    Two of those are taken off again. Among few `units` the excess is less, by about 4 / `units`.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # no replicate has a value
        people, pairs = (np.nanvar(half, axis=-1) for half in np.split(replicates, 2, axis=-1))
    excess = (2 - 4 / max(units, 2)) * pairs
    return np.asarray(np.maximum(people - excess, np.minimum(people, np.maximum(pairs, people / 3))))


def _drawn_pairs(units: int, replicates: int) -> np.ndarray:
    draws = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), replicates).T.astype(float)
    pairs = draws[:, None] * draws[None, :]
    pairs[np.arange(units), np.arange(units)] = draws
    return pairs.reshape(units**2, replicates)
