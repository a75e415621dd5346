"""From the scores of pairs to trials, and the protocol that takes all pairs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dfr.errors import DfrError, UsageError
from dfr.evaluation.curves import lowest_if_missing
from dfr.evaluation.fusion import Rule, Scale, fuse
from dfr.evaluation.grouping import histogram_units, is_kind_of_person, side_of
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import fold_thresholds, insightface_candidates
from dfr.evaluation.notes import ONE_CLIP
from dfr.evaluation.runs import Run
from dfr.evaluation.trials import MOST_PAIRS, Trials, comparison_table
from dfr.execution.choice import Execution
from dfr.jobs.match.histograms import MOST_CELLS, Binning
from dfr.jobs.match.task import count_pairs
from dfr.matching.blocks import BlockPair, of_one_clip
from dfr.matching.chance import pose_of
from dfr.matching.reductions import Labels
from dfr.matching.scoring import Scoring
from dfr.status import Status

# Thinning keeps this many of the highest non-mated scores, and as many of the others.
_KEPT_STRANGERS = 200_000
_HISTOGRAM_CELLS = 24_000_000
_FEWEST_BINS, _MOST_BINS = 250, 2000


def all_pairs(runs: list[Run], images: Images, fusion: Rule | None, execution: Execution) -> list[Trials]:
    """Every two labelled images: once, or in both orders where a scorer is not symmetric."""
    rows, symmetric = _labelled(images), all(run.store.scoring.symmetric for run in runs)
    if _too_many(rows, symmetric):
        if fusion:
            raise UsageError(f"Fusion needs single scores, and all-pairs keeps only up to {MOST_PAIRS:,}.")
        return [_histogram(run, images, rows, execution) for run in runs]
    reference, probe = (
        np.triu_indices(len(rows), 1) if symmetric else np.nonzero(~np.eye(len(rows), dtype=bool))
    )
    if images.clip.any():
        apart = ~of_one_clip(images.clip[rows[probe]], images.clip[rows[reference]])
        reference, probe = reference[apart], probe[apart]
    scores = []
    for run in runs:
        signatures = run.signatures(rows)
        scores.append(
            BlockPair(run.store.scoring, signatures, signatures, rows, rows).dense()[probe, reference]
        )
    mated = images.person[rows[probe]] == images.person[rows[reference]]
    pairs = pd.DataFrame({"probe": rows[probe], "reference": rows[reference], "mated": mated})
    return scored_trials(Trials("all-pairs", pairs), scores, runs, images, fusion)


def all_pairs_binning(run: Run, images: Images) -> Binning | None:
    """The histograms that `all_pairs` will ask for. None if the pairs are few enough to be listed."""
    rows = _labelled(images)
    return _binning(run, images, rows)[0] if _too_many(rows, run.store.scoring.symmetric) else None


def _labelled(images: Images) -> np.ndarray:
    rows = images.in_order(images.person >= 0)
    if not 2 <= len(np.unique(images.person[rows])) < len(rows):
        raise DfrError("The protocol all-pairs needs two labelled people, one of them with two images.")
    if images.clip.any():
        sightings = pd.Series(np.where(images.clip > 0, -images.clip, np.arange(len(images.clip)))[rows])
        if sightings.groupby(images.person[rows]).nunique().max() < 2:
            raise DfrError(f"The protocol all-pairs finds no two images of one person. {ONE_CLIP}")
    return rows


def _too_many(rows: np.ndarray, symmetric: bool) -> bool:
    return len(rows) * (len(rows) - 1) // (1 + symmetric) > MOST_PAIRS


def scored_trials(
    listed: Trials,
    scores: list[np.ndarray],
    runs: list[Run],
    images: Images,
    fusion: Rule | None,
    *,
    thin: bool = False,
) -> list[Trials]:
    """`listed`, whose comparisons have no scores yet, with each run's and then with their fusion's."""
    pairs = listed.comparisons
    probe, reference, mated = (pairs[column].to_numpy() for column in ("probe", "reference", "mated"))
    # CFP's profile stays the probe, whatever its estimated yaw.
    unordered = all(run.store.scoring.symmetric for run in runs) and listed.protocol != "cfp-fp"

    def thresholds(score: np.ndarray, scoring: Scoring | None = None) -> np.ndarray | None:
        if "fold" not in pairs:
            return None
        candidates = _candidates(score, scoring) if listed.accuracy_rule == "insightface" else None
        return fold_thresholds(score, mated, pairs["fold"], candidates)

    scored = [(score, thresholds(score, run.store.scoring)) for score, run in zip(scores, runs, strict=True)]
    if fusion:
        by_fold = fusion == "vote" and "fold" in pairs  # each run decides at its own threshold
        scales = (Scale.of(run, images, probe, reference) for run in runs)
        scaled = [
            scale(score, cut if by_fold else None) for scale, (score, cut) in zip(scales, scored, strict=True)
        ]
        fused = fuse(fusion, scaled)
        scored.append((fused, np.zeros(len(fused)) if by_fold else thresholds(fused)))
    trials = []
    for score, cut in scored:
        if thin and cut is None and np.count_nonzero(~mated) > 4 * _KEPT_STRANGERS:
            kept, counts = _thinned(score, mated)
            table = comparison_table(probe[kept], reference[kept], mated[kept], score[kept], count=counts)
            note = (
                f"Of the non-mated pairs, the {_KEPT_STRANGERS:,} highest are kept, and one in "
                f"{counts.max():,} of the others stands for its neighbours in score."
            )
            trials.append(
                replace(listed, comparisons=table, unordered=unordered, notes=[*listed.notes, note])
            )
        else:
            folds = {} if cut is None else {"fold": pairs["fold"].to_numpy(), "threshold": cut}
            table = comparison_table(probe, reference, mated, score, **folds)
            trials.append(replace(listed, comparisons=table, unordered=unordered))
    return trials


def _candidates(scores: np.ndarray, scoring: Scoring | None) -> np.ndarray:
    is_cosine = scoring and not scoring.calibration and all(part.metric == "cosine" for part in scoring.parts)
    finite = scores[np.isfinite(scores)].tolist()
    return insightface_candidates(*() if is_cosine or not finite else (min(finite), max(finite)))


def _thinned(scores: np.ndarray, mated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are kept, and how many each stands for."""
    order = np.argsort(lowest_if_missing(scores))
    order = order[~mated[order]]
    lower = len(order) - _KEPT_STRANGERS
    edges = np.r_[0 : lower : lower // _KEPT_STRANGERS, lower]
    whole = np.r_[order[lower:], np.flatnonzero(mated)]
    return np.r_[order[(edges[:-1] + edges[1:]) // 2], whole], np.r_[np.diff(edges), np.ones(len(whole), int)]


def _histogram(run: Run, images: Images, rows: np.ndarray, execution: Execution) -> Trials:
    binning, probes, references = _binning(run, images, rows)
    found = count_pairs(run.store, binning, execution)
    probe, reference, mated, slot = cells = np.nonzero(found.counts)
    score = np.r_[-np.inf, found.binning.bins.edges][slot]
    table = comparison_table(probes[probe], references[reference], mated, score, count=found.counts[cells])
    note = f"Scores are counted in {binning.bins.total:,} bins, and thresholds lie on their edges."
    return Trials("all-pairs", table, notes=[note])


def _binning(run: Run, images: Images, rows: np.ndarray) -> tuple[Binning, np.ndarray, np.ndarray]:
    """Images that agree in everything that rates are grouped by count together, under one of their rows.

    Also returns those rows, for the probe groups and for the gallery groups.
    """
    acquired = run.read("status", Status.ERASED) == Status.OK
    yaw, pitch = (images.groups(name)[0] for name in ("yaw", "pitch"))
    both = [yaw, pose_of(images.yaw), acquired]
    keys = {"probe": [*both, pitch, histogram_units(images)], "reference": both}
    for name in images.options.by:
        side, column = side_of(images, name)
        for each in keys if is_kind_of_person(images, name) else [side]:
            keys[each].append(images.groups(column)[0])
    (probe_group, probes), (gallery_group, references) = (_strata(rows, each) for each in keys.values())
    groups = 2 * len(probes) * len(references)
    bins = int(np.clip(_HISTOGRAM_CELLS // groups, _FEWEST_BINS, _MOST_BINS))
    if groups * (bins + 1) > MOST_CELLS:
        raise UsageError(
            "All pairs of so many images cannot be split so finely. Use wider bins or fewer columns."
        )
    # No two ranks are equal, so row numbers never decide which face of a pair is the probe.
    turn = np.argsort(np.argsort(images.turn[rows], kind="stable")).astype(np.float32)
    labels = Labels(probe_group, gallery_group, images.person[rows], turn)
    return Binning.of(run.store, run.own_rows(rows), labels, bins), probes, references


def _strata(rows: np.ndarray, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct combinations of keys, and the first row of each."""
    number = pd.Series(rows).groupby([key[rows] for key in keys]).ngroup().to_numpy()
    return number, rows[np.unique(number, return_index=True)[1]]
