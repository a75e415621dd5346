"""Rebuild the tables of Dou et al. with the shipped pipelines."""

from collections import defaultdict

import numpy as np
import pandas as pd
from dfr_pipelines import paper_support as support
from dfr_pipelines.paper_support import LFW_DESCRIPTORS, accuracy_text, near_frontal, print_table, rank1_text
from dfr_pipelines.public_faces import PublicFaces
from dfr_pipelines.shape_errors import shape_errors

from dfr.evaluation.curves import Curve
from dfr.evaluation.fusion import Scale, fuse
from dfr.evaluation.metrics import fold_accuracy, fold_thresholds, mate_ranks
from dfr.matching.tiles import score_pairs, score_tile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.pipeline.stages.shapes import with_identity

IMAGES = {"funneled": "Deep-funneled", "prfs": "PRFS"}
ABLATIONS: dict[str, dict] = {
    "No occlusion encoding": {"parts": {"face": {"occlusion": {"method": "none"}}}},
    "Mean shape": {"shape": {"method": "mean"}},
}
TABLE_3 = ("lbp", "tplbp", "fplbp")
METRICS = {"l2": "L2", "hellinger": "Hellinger"}
IDENTIFIERS = (
    "prfs-dfd",
    "prfs-dfd-no-occlusion",
    "prfs-dfd-mean-shape",
    "prfs-pyramid",
    "prfs-pyramid-wpca",
)


def lfw_tables(public: PublicFaces) -> None:
    """Tables 3 and 4. A fold at a time, since histograms without a projection are large."""
    pipelines, pairs = _lfw_pipelines(), public.pairs("lfw")
    scores = {name: np.empty(len(pairs), np.float32) for name in pipelines}
    scales = {}
    for _, fold in pairs.groupby("fold"):
        rows = public.rows(public.photos.index.isin([*fold.reference, *fold.probe]))
        for name, faces in support.signatures_together(pipelines, public.examples(rows).faces).items():
            scoring = pipelines[name].scoring
            scores[name][fold.index] = public.pair_scores(fold, scoring, faces, rows)
            if name not in scales:
                scales[name] = Scale.of_scores(score_tile(scoring, faces[:100], faces[-100:]))
    table: dict[str, dict[str, str]] = defaultdict(dict)
    for column in (*IMAGES.values(), *ABLATIONS):
        names = {label: f"{label} {column}" for label in LFW_DESCRIPTORS.values()}
        for label, name in names.items():
            table[f"{label} + WPCA"][column] = accuracy_text(pairs, scores[name])
        margins = [scores[n] - fold_thresholds(scores[n], pairs.mated, pairs.fold) for n in names.values()]
        table["Fusion by vote"][column] = accuracy_text(pairs, fuse("vote", margins), np.zeros(len(pairs)))
        mean = fuse("score", [scales[name](scores[name]) for name in names.values()])
        table["Fusion of scores"][column] = accuracy_text(pairs, mean)
    print_table("Table 4: accuracy on LFW View 2 (%, with its standard error)", table)
    table = defaultdict(dict)
    for name in (name for name in pipelines if name.endswith(tuple(METRICS.values()))):
        label, column = name.split(" ", 1)
        accuracy = fold_accuracy(scores[name], pairs.mated, pairs.fold).mean
        table[label][column] = (
            f"{100 * accuracy:.1f}, {Curve.of(scores[name], pairs.mated.to_numpy()).auc:.2f}"
        )
    print_table("Table 3: accuracy (%) and AUC on LFW View 2, without WPCA", table)


def _lfw_pipelines() -> dict[str, Pipeline]:
    """By "<row> <column>"."""
    pipelines = {}
    for descriptor, label in LFW_DESCRIPTORS.items():
        for column, changes in ABLATIONS.items():
            pipelines[f"{label} {column}"] = load_pipeline({"extends": f"prfs-{descriptor}", **changes})
        for image, column in IMAGES.items():
            pipelines[f"{label} {column}"] = load_pipeline(f"{image}-{descriptor}")
            for metric in METRICS if descriptor in TABLE_3 else ():
                plain = {"descriptor": {"root": False, "smoothing": 0}} if descriptor == "lbp" else {}
                part = {"projection": {"method": "none"}, "metric": metric, **plain}
                changed = {"extends": f"{image}-{descriptor}", "parts": {"face": part}}
                pipelines[f"{label} {column} {METRICS[metric]}"] = load_pipeline(changed)
    return pipelines


def identification_tables(public: PublicFaces) -> None:
    """Tables 1 and 2, on people whom no descriptor or projection has seen."""
    pipelines, photos = {name: load_pipeline(name) for name in IDENTIFIERS}, public.photos
    is_gallery = (photos.series == 1) & (photos.pan == 0) & (photos.tilt == 0)
    rows = public.rows(is_gallery | (photos.series == 2) | (photos.dataset == "cfp"))
    rescored = _rescored_hits(public, pipelines, public.rows(is_gallery))
    table = {}
    for name, faces in support.signatures_together(pipelines, public.examples(rows).faces).items():
        probes = public.pointing_hits(pipelines[name].scoring, faces, rows)
        table[name] = {
            "±45°, gallery's shapes": rank1_text(rescored[name]) if name in rescored else "",
            "±45°, own shape": rank1_text(near_frontal(probes)),
            "±60° to ±90°": rank1_text(probes.drop(near_frontal(probes).index)),
            **support.cfp_accuracies(public, pipelines[name].scoring, faces, rows),
        }
    print_table("Tables 1 and 2: rank-1 on Pointing'04 (%, 95% interval) and accuracy on CFP (%)", table)


def _rescored_hits(
    public: PublicFaces, pipelines: dict[str, Pipeline], gallery: np.ndarray
) -> dict[str, pd.DataFrame]:
    """The UHDB11 mode: each probe is lifted with the shape of each gallery face."""
    pipelines = {name: each for name, each in pipelines.items() if each.spec.shape.method == "dou"}
    every = near_frontal(public.photos[public.photos.series == 2])
    rows = public.rows(public.photos.index.isin(every.index))
    probes, enrolled = public.examples(rows).faces, public.examples(gallery).faces
    extractor = Extractor(pipelines["prfs-dfd"])
    own_fits, references = (
        list(map(extractor.reconstruct, probes)),
        support.signatures_together(pipelines, enrolled),
    )
    scores = {name: np.empty((len(rows), len(gallery))) for name in pipelines}
    for column, candidate in enumerate(map(extractor.reconstruct, enrolled)):
        fits = [
            with_identity(fit, found.landmarks, candidate.shape, extractor.model)
            for fit, found in zip(own_fits, probes, strict=True)
        ]
        for name, faces in support.signatures_together(pipelines, probes, fits).items():
            scores[name][:, column] = score_pairs(
                pipelines[name].scoring, faces, references[name][[column] * len(rows)]
            )
    mates = pd.Index(public.people[gallery]).get_indexer(public.people[rows])
    return {
        name: every.assign(hit=every.index.isin(rows[mate_ranks(scores[name], mates) == 1]))
        for name in scores
    }


def main() -> None:
    parser = support.script_options(__doc__)
    parser.add_argument("--only", choices=("shape", "lfw", "identification"))
    args = parser.parse_args()
    public = PublicFaces(args.data, args.work, args.alignment)
    if args.only in (None, "shape"):
        print_table("Mean distance from the true face (mm), on rendered heads", shape_errors(args.alignment))
    if args.only in (None, "lfw"):
        lfw_tables(public)
    if args.only in (None, "identification"):
        identification_tables(public)


if __name__ == "__main__":
    main()
