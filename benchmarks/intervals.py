"""Check by simulation how often dfr's tests raise a false alarm, and how often its intervals hold the truth.

    python benchmarks/intervals.py [--repeats 200] [--people 10 50 300] [--metrics frr accuracy auc]

People differ in how well they match, in how they suit each method, and in how much they resemble others.
Scores are normal, so the true rates are known exactly.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from dfr.evaluation.comparison import Comparison
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import fold_thresholds
from dfr.evaluation.options import Options
from dfr.evaluation.result import Evaluation
from dfr.evaluation.trials import Trials, comparison_table
from dfr.status import Status

YAWS = np.array([-60.0, -45, -30, -15, 0, 15, 30, 45, 60])
FMR, LIMIT, GAIN = 0.01, 0.2, 0.3
# People, photos of each at each yaw, and strangers per photo.
DESIGNS = {10: (10, 5, 9), 50: (50, 2, 4), 300: (300, 1, 1)}
METRICS = "frr", "accuracy", "auc"


def mated_mean(yaw: np.ndarray | float) -> np.ndarray:
    return np.asarray(4 - 1.8 * (np.abs(yaw) / 60) ** 2)


def simulate(rng: np.random.Generator, people: int, photos: int, strangers: int) -> Comparison:
    """Methods `a` and `b` are equally good, and `better` adds GAIN to mated scores. All variances are 1."""
    person = np.r_[np.arange(people), np.repeat(np.arange(people), photos * len(YAWS))]
    yaw = np.r_[np.zeros(people), np.tile(YAWS, people * photos)]
    table = pd.DataFrame({"path": np.arange(len(yaw)), "subject": person, "yaw": yaw, "group": person % 2})
    table = table.assign(source_index=0, status=Status.OK, pitch=0.0)
    images = Images(table, Options(fmr=FMR, max_frr=LIMIT, one_threshold=True))
    probe = np.repeat(np.arange(people, len(yaw)), strangers + 1)
    steps = np.argsort(rng.random((len(yaw) - people, people - 1)))[:, :strangers] + 1
    reference = (person[probe] + np.pad(steps, ((0, 0), (1, 0))).ravel()) % people
    mated = reference == person[probe]

    def luck() -> np.ndarray:
        own, common = rng.standard_normal((2, people))
        alike = rng.standard_normal((people, people))
        of_strangers = common[person[probe]] + common[reference] + (alike + alike.T)[person[probe], reference]
        of_people = np.where(mated, own[reference], of_strangers / 2)
        return np.sqrt(0.25) * of_people + np.sqrt(0.75) * rng.standard_normal(len(probe))

    shared, results, fold = luck(), {}, person[probe] % 10
    for name, gain in {"a": 0, "b": 0, "better": GAIN}.items():
        score = np.sqrt(0.5) * (shared + luck()) + mated * (mated_mean(yaw[probe]) + gain)
        cuts = fold_thresholds(score, mated, fold)
        pairs = comparison_table(probe, reference, mated, score, fold=fold, threshold=cuts)
        results[name] = Evaluation(images, Trials("simulated", pairs), {})
    return Comparison(results)


def true_rates(metric: str, gain: float, strangers: int) -> np.ndarray:
    """At each yaw, then overall."""
    means = mated_mean(YAWS) + gain
    if metric == "auc":
        rates = ndtr(means / np.sqrt(2))
    elif metric == "frr":
        rates = ndtr(ndtri(1 - FMR) - means)
    else:
        cut = brentq(lambda cut: ndtr(cut - means).mean() - ndtr(-cut), 0, 5)
        rates = (ndtr(means - cut) + strangers * ndtr(cut)) / (strangers + 1)
    return np.r_[rates, rates.mean()]


def outcomes(compared: Comparison, strangers: int, metrics: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    for metric in metrics:
        truth = true_rates(metric, GAIN, strangers) - true_rates(metric, 0, strangers)
        for scope, by, true in (("overall", (), truth[-1:]), ("in any bin", ("yaw",), truth[:-1])):
            table = compared.differences(*by, metric=metric)
            equal, better = (table[table["method"] == name] for name in ("b", "better"))
            yield f"{metric}: false alarm {scope}", (equal["p_value"] < 0.05).any()
            covered = (better["low"] <= true) & (true <= better["high"])
            yield f"{metric}: coverage {scope.replace('any', 'every')}", covered.all()
    ratio = compared.first.ratios("group", ["frr"], reference=0).iloc[1]
    yield "ratio of two groups' FRR: coverage", ratio["ratio_low"] <= 1 <= ratio["ratio_high"]
    # The range is that of the threshold which the report names.
    end = brentq(lambda yaw: ndtr(compared.first.threshold - mated_mean(yaw)) - LIMIT, 0, 120)
    for found in compared.first.usable_range.yaw.ends[1:]:
        yield "end of the usable range: coverage", not (end < found.inner or end > found.outer)


def shares(design: tuple[int, int, int], repeats: int, metrics: tuple[str, ...]) -> pd.Series:
    rng = np.random.default_rng(0)
    found = [dict(outcomes(simulate(rng, *design), design[2], metrics)) for _ in range(repeats)]
    return pd.DataFrame(found).astype(float).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--people", type=int, nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=METRICS)
    args = parser.parse_args()
    for people in args.people:
        found = shares(DESIGNS[people], args.repeats, args.metrics)
        print(f"{people} people\n{found.map('{:.1%}'.format).to_string()}", flush=True)


if __name__ == "__main__":
    main()
