"""Set the shipped pipelines' bounds for verdicts, and test them on sets and people that they never saw."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from dfr_pipelines.own_models import default_of
from dfr_pipelines.public_faces import PublicFaces
from dfr_pipelines.verdict_sets import PhotoSet, VerdictSets

from dfr.matching.chance import FEWEST_FALSE_MATCHES, deviations
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.matching.verdicts import GOOD, KINDS, MISSED_MATE_RATE, Basis, Bounds, Conditions, kind_of_pair
from dfr.pipeline.bounds import save_bounds
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Face
from dfr.pipeline.finder import refined
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.pipeline.reading import pipeline_names
from dfr.weights import SHIPPED

OWN = ("default", "label-free", "sface")
_FEWEST_PAIRS = 50  # of one kind in one set
_RARER = 10  # "same" aims at a rate so many times lower than the one that it promises
_LOW_MATES = 0.05
_EVERYONE, _LISTED = "everyone", "View 2's pairs"
# For each of POSE_PAIRS, the pair of its more turned face and a frontal one.
_WITH_ONE_FRONTAL = [0, 1, 2, 1, 1, 2, 2, 2, 2]


class Sample(NamedTuple):
    """The pairs of one set, or of one group in it. `pairs` has `score`, `kind`, `mated` and `originals`."""

    name: str
    group: str
    sources: frozenset[str]
    pairs: pd.DataFrame


def samples_of(photos: PhotoSet, faces: list[Face], scoring: Scoring) -> Iterator[Sample]:
    signatures, table = Signatures.of_faces(faces), photos.table
    first, second = np.triu_indices(len(faces), 1)
    quality, original = np.array([face.quality for face in faces]), table.original.to_numpy(np.int8)
    person, file = (table[column].factorize()[0] for column in ("person", "file"))
    pairs = pd.DataFrame(
        {
            "score": score_tile(scoring, signatures, signatures)[first, second],
            "kind": kind_of_pair(*(Conditions(signatures.yaw[end], quality[end]) for end in (first, second))),
            "mated": person[first] == person[second],
            "originals": original[first] + original[second],
        }
    )
    counted = (file[first] != file[second]) & (pairs.originals < 2)
    yield Sample(photos.name, _EVERYONE, photos.sources, pairs[counted])
    if photos.listed is not None:
        ends = np.sort(
            [pd.Index(table.name).get_indexer(photos.listed[side]) for side in photos.listed], axis=0
        )
        listed = pd.MultiIndex.from_arrays([first, second]).isin(list(zip(*ends, strict=True)))
        yield Sample(photos.name, _LISTED, photos.sources, pairs[listed])
    for group in sorted(set(table.group) - {""}):
        within = (table.group == group).to_numpy()
        yield Sample(photos.name, group, photos.sources, pairs[counted & within[first] & within[second]])


def worst_case(samples: list[Sample], rate: float) -> Bounds:
    """Bounds that hold in every sample, with room for the kinds of photo that no sample shows."""
    lowest, centres, thresholds = _quantiles(samples, [MISSED_MATE_RATE, 0.5, 1 - rate], mated=False)
    missed = MISSED_MATE_RATE / 2
    typical_mates, low_mates = _quantiles(samples, [0.5, _LOW_MATES], mated=True)
    # A small sample's extreme scores are those of one or two pairs, which may even be mislabelled.
    (lowest_mates,) = _quantiles(samples, [missed], mated=True, fewest=FEWEST_FALSE_MATCHES / missed)
    (sure,) = _quantiles(samples, [1 - rate], mated=False, fewest=FEWEST_FALSE_MATCHES / rate)
    rarer = centres + (sure - centres) * deviations(rate / _RARER) / deviations(rate)
    # An unseen set may lie beyond the worst one by as much as the sets differ among themselves.
    room = np.ma.masked_invalid(thresholds).std(0, ddof=1).filled(0)
    same = np.fmax.reduce(np.fmax(rarer, thresholds)) + room

    # The mates' lowest scores are also extrapolated from the spread of their lower half.
    spread = (typical_mates - low_mates) / deviations(_LOW_MATES)
    mates = np.fmin.reduce(np.fmin(lowest_mates, typical_mates - spread * deviations(missed)))
    # Where mates stay clear of strangers, half of the gap is room for a set with harder mates.
    different = np.minimum(mates, (mates + np.fmin.reduce(thresholds)) / 2)
    # With a poor photo, one person can score like any stranger, so the promise must hold for those too.
    different[:, 0] = np.minimum(different, np.fmin.reduce(lowest))[:, 0]
    # Studios flatter turned faces. So the frontal bound also shrinks as far as any set's mates fall when one
    # face turns, and a pair gets no higher bound for having its other face turned too.
    gaps = (typical_mates - centres)[..., GOOD, GOOD]
    kept = np.fmin.reduce(gaps / gaps[:, :1]).clip(0, 1)[_WITH_ONE_FRONTAL, None, None]
    centre, frontal = np.fmin.reduce(centres)[0, GOOD, GOOD], _no_easier(different[:1], np.fmin)
    shrunk = np.fmin(frontal, centre + (frontal - centre) * kept)
    different = np.fmin.reduce([different, different[_WITH_ONE_FRONTAL], shrunk])

    same = np.where(np.isnan(same), np.inf, _no_easier(same, np.fmax))
    different = np.where(np.isnan(different), -np.inf, _no_easier(different, np.fmin))
    return Bounds.of(same, different, Basis.SHIPPED, rate)


def _quantiles(
    samples: list[Sample], levels: list[float], *, mated: bool, fewest: float = _FEWEST_PAIRS
) -> np.ndarray:
    """(levels, samples, *KINDS), NaN for too few pairs. Pairs with one original are a sample of their own."""
    found = np.full((len(levels), len(samples), 2, np.prod(KINDS)), np.nan)
    for number, sample in enumerate(samples):
        pairs = sample.pairs[sample.pairs.mated == mated].dropna()
        for (originals, kind), scores in pairs.groupby(["originals", "kind"]).score:
            if len(scores) >= fewest:
                found[:, number, originals, kind] = np.quantile(scores, levels, method="inverted_cdf")
    return found.reshape(len(levels), -1, *KINDS)


def _no_easier(table: np.ndarray, stricter: np.ufunc) -> np.ndarray:
    """Poorer photos get a bound as strict as better ones, whatever the sets at hand happen to show."""
    ordered = stricter.accumulate(stricter.accumulate(table[:, ::-1, ::-1], 1), 2)[:, ::-1, ::-1]
    return np.where(np.isnan(table), np.nan, ordered)


def held_out_table(calibration: list[Sample], tested: list[Sample], rate: float) -> pd.DataFrame:
    """Each sample's verdicts, in %, by bounds that saw neither its people nor its kind of degradation."""
    rows, fitted = {}, {}
    for sample in tested:
        # The tested people of LFW and CFP are others, but a set as it is must be left out whole.
        unseen = sample.sources - {"LFW"} if len(sample.sources) > 1 else sample.sources
        if unseen not in fitted:
            fitted[unseen] = worst_case([each for each in calibration if not each.sources & unseen], rate)
        pairs = sample.pairs
        verdicts = fitted[unseen].matches(pairs.score.to_numpy(), pairs.kind.to_numpy())
        same, different = (pd.Series(np.equal(verdicts, match), pairs.index) for match in (True, False))
        frontal = np.unravel_index(pairs.kind, KINDS)[0] == 0
        strangers = ~pairs.mated & (pairs.originals == 0)
        rows[sample.name, sample.group] = {
            "strangers: same": same[strangers].mean(),
            "frontal ones": same[strangers & frontal].mean(),
            "strangers: different": different[strangers].mean(),
            "mates: same": same[pairs.mated].mean(),
            "frontal mates: same": same[pairs.mated & frontal].mean(),
            "mates: different": different[pairs.mated].mean(),
        }
    return 100 * pd.DataFrame(rows).T.dropna(subset="strangers: same")


def measure(public: PublicFaces, pipeline: Pipeline, sets: list[PhotoSet]) -> list[Sample]:
    """`default` learned from LFW's and CFP's labels, so a fit without those people describes them."""
    extractors: dict[int | None, Extractor] = {}
    described: dict[int, Face] = {}
    samples: list[Sample] = []
    for photos in sets:
        rotation = photos.rotation if pipeline.name == "default" else None
        if rotation not in extractors:
            extractors[rotation] = Extractor(pipeline if rotation is None else default_of(public, rotation))
        extractor = extractors[rotation]
        aligning = extractor.pipeline.alignment_weights
        marks = aligning["marks"].astype(np.float32) if pipeline.spec.alignment.refine else None
        for found in photos.faces:
            if id(found) not in described:
                described[id(found)] = extractor.face(found if marks is None else refined(found, marks))
        samples += samples_of(photos, [described[id(found)] for found in photos.faces], pipeline.scoring)
    return samples


def set_bounds(
    public: PublicFaces, names: Sequence[str], sface: Path | None, *, test: bool = False, stride: int = 1
) -> None:
    sets = VerdictSets(public, stride)
    calibration_sets, test_sets = sets.for_calibration(), sets.for_testing() if test else []
    for name in names:
        pipeline = load_pipeline(name, model=sface if name == "sface" else None)
        rate = pipeline.spec.decision.false_match_rate
        calibration = measure(public, pipeline, calibration_sets)
        bounds = worst_case(calibration, rate)
        save_bounds(SHIPPED, name, pipeline.scoring, bounds)
        same, different = (table.reshape(KINDS)[0, GOOD, GOOD] for table in (bounds.same, bounds.different))
        print(f"{name}: good frontal photos are the same from {same:.3f}, different below {different:.3f}")
        if test:
            whole = [each for each in calibration if each.sources <= {"London", "ORL", "Pointing'04"}]
            tested = whole + measure(public, pipeline, test_sets)
            # With no source to leave out, these are judged by the very bounds that were saved.
            tested += [
                each._replace(name=f"{each.name}, shipped bounds", sources=frozenset())
                for each in tested
                if each.name in ("London", "LFW") and each.group in (_EVERYONE, _LISTED)
            ]
            table = held_out_table(calibration, tested, rate)
            print(table.round(2).to_string(), flush=True)


def calibrated_names() -> list[str]:
    return [name for name in pipeline_names() if (SHIPPED / f"{name}.npz").exists()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds lfw, cfp, pointing04, london and orl")
    parser.add_argument("--work", type=Path, required=True, help="the work folder of the retraining")
    parser.add_argument("--pipelines", nargs="+", default=OWN, choices=calibrated_names(), metavar="NAME")
    parser.add_argument("--sface", type=Path, help="the ONNX file, if not the hub's")
    args = parser.parse_args()
    set_bounds(PublicFaces(args.data, args.work), args.pipelines, args.sface, test=True)


if __name__ == "__main__":
    main()
