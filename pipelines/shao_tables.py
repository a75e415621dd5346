"""Rebuild Table I and Figure 4 of Shao et al. with the shipped pipelines, and measure HG's yaw."""

from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines import paper_support as support
from dfr_pipelines.paper_support import near_frontal, print_table, rank1_text
from dfr_pipelines.public_faces import PublicFaces
from matplotlib.figure import Figure

from dfr.matching.scoring import Patches
from dfr.matching.tiles import Signatures
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.pipeline.stages.hg_yaw import HgYaw
from dfr.pipeline.stages.weighting import DynamicWeights, weights_at
from dfr.training.corpus import ROTATIONS, held_out
from dfr.training.dynamic import search_weights

VARIANTS: dict[str, dict] = {
    "hg-3d, mirror filling": {"extends": "hg-3d", "image": {"fill": "mirror"}},
    "hg-dynamic, mirror filling": {"extends": "hg-dynamic", "image": {"fill": "mirror"}},
    "hg-dynamic, alignment's shape": {"extends": "hg-dynamic", "shape": {"method": "aligned"}},
}


def recognition_tables(public: PublicFaces, figure: Path | None) -> None:
    pipelines = {name: load_pipeline(name) for name in ("hg-2d", "hg-3d", "hg-dynamic")}
    pipelines |= {name: load_pipeline(settings) for name, settings in VARIANTS.items()}
    rows = public.rows(public.photos.dataset != "lfw")
    table, hits = {}, {}
    for name, faces in support.signatures_together(pipelines, public.examples(rows).faces).items():
        scoring = pipelines[name].scoring
        if name.startswith("hg-dynamic"):
            hits[name] = _hits_by_rotation(public, pipelines[name], faces, rows)
        else:
            hits[name] = public.pointing_hits(scoring, faces, rows)
        near = near_frontal(hits[name])
        table[name] = {
            "±45°": rank1_text(near),
            "±45°, detected faces": f"{100 * near.hit[near.index.isin(rows)].mean():.1f}",
            "±60° to ±90°": rank1_text(hits[name].drop(near.index)),
            **support.cfp_accuracies(public, scoring, faces, rows),
        }
    print_table("Table I: rank-1 on Pointing'04 (%, 95% interval) and accuracy on CFP (%)", table)
    by_pan = pd.DataFrame({name: 100 * probes.groupby("pan").hit.mean() for name, probes in hits.items()})
    print_table(
        "Figure 4: rank-1 by pan (%)", by_pan.round().astype(int).rename(index="{:.0f}°".format).to_dict()
    )
    if figure:
        _draw(by_pan.drop(columns=list(VARIANTS))).savefig(figure)


def _hits_by_rotation(
    public: PublicFaces, pipeline: Pipeline, faces: Signatures, rows: np.ndarray
) -> pd.DataFrame:
    """The shipped weights saw every subject, so each probe gets those searched without its person."""
    stage, vectors = pipeline.spec.parts["face"].occlusion, faces.parts["face"].vectors
    assert isinstance(stage, DynamicWeights)
    listed, tested = public.photos.iloc[rows], []
    for rotation in range(ROTATIONS):
        seen = (listed.dataset == "pointing04").to_numpy() & ~held_out(listed, rotation)
        learned = search_weights(stage, vectors[seen], faces.yaw[seen], public.people[rows[seen]])
        weighted = Signatures({"face": Patches(vectors, weights_at(faces.yaw, learned))}, faces.yaw)
        probes = public.pointing_hits(pipeline.scoring, weighted, rows)
        tested.append(probes[held_out(probes, rotation)])
    return pd.concat(tested)


def yaw_table(public: PublicFaces) -> None:
    rows = public.rows(public.photos.pan.abs() <= support.NEAR_FRONTAL)
    estimate, pan = HgYaw(load_pipeline("hg-3d").arrays("shape")), public.photos.pan.iloc[rows]
    error = (pan - list(map(estimate, public.examples(rows).faces))).abs()
    cells = {f"{angle:.0f}°": f"{mean:.1f}" for angle, mean in error.groupby(pan).mean().items()}
    title = f"Mean error of HG's yaw (degrees), on {len(rows)} faces of Pointing'04"
    print_table(title, {"Error": cells | {"All": f"{error.mean():.1f}"}})


def _draw(by_pan: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(by_pan, "os^", strict=True):
        axes.plot(by_pan[name], marker=marker, markersize=4, label=name)
    axes.set(xlabel="Pan (degrees)", ylabel="Rank-1 (%)", xticks=by_pan.index, ylim=(0, 103))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower center")
    return figure


def main() -> None:
    parser = support.script_options(__doc__)
    parser.add_argument("--figure", type=Path, help="draw Figure 4 into this PNG, SVG or PDF")
    args = parser.parse_args()
    public = PublicFaces(args.data, args.work, args.alignment)
    yaw_table(public)
    recognition_tables(public, args.figure)


if __name__ == "__main__":
    main()
