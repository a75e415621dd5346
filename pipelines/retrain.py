"""Retrain every shipped model, seeded, in place in `dfr/models` or into `--out`. Run it again to resume."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines.own_models import fit_own_models, information_of
from dfr_pipelines.paper_models import fit_paper_models
from dfr_pipelines.public_faces import PublicFaces
from dfr_pipelines.verdict_bounds import OWN, calibrated_names, set_bounds

from dfr.faces.detector import Detector
from dfr.faces.downloads import load_networks
from dfr.faces.mesh import FaceMesh
from dfr.geometry.alignment import MeshAligner
from dfr.geometry.grid import head_places
from dfr.geometry.shape_model import ShapeModel
from dfr.pipeline.loading import TRAINED_ON
from dfr.training.appearance import fit_appearance
from dfr.training.corpus import public_photos
from dfr.training.heads import MorphableHead, sample_facekit
from dfr.training.mesh_places import find_mesh_places
from dfr.training.profile_recipe import aligned_photos, fit_profile_networks
from dfr.training.shapes import shape_weights
from dfr.training.turning import whole_skin
from dfr.weights import FOLDER_VARIABLE, SHIPPED, load_weights, save_weights

STEPS = ("shape", "appearance", "alignment", "quality", "own", "papers", "verdicts")
_QUICK_EFFORT, _QUICK_STRIDE = 0.04, 5


def retrain(data: Path, work: Path, steps: list[str], seed: int, sface: Path | None, quick: bool) -> None:
    work.mkdir(parents=True, exist_ok=True, mode=0o700)
    photos, networks = public_photos(data), load_networks()
    photos, effort = (_few_of(photos), _QUICK_EFFORT) if quick else (photos, 1.0)
    head, people = sample_facekit(data / "ict-facekit" / "head.npz", seed)
    if "shape" in steps:
        places = find_mesh_places(head, FaceMesh(networks), seed)
        save_weights(SHIPPED / "shape.npz", shape_weights(head, people, places, seed))
    model = ShapeModel.from_weights(load_weights(SHIPPED / "shape.npz"))
    if "appearance" in steps:
        grid = head.sample(head_places())
        faces = aligned_photos(
            photos[photos.view1].iloc[::3], Detector(networks), MeshAligner(networks, model)
        )
        skins = (whole_skin(photo, fit, grid).texture for _, photo, fit in faces if abs(fit.camera.turn) < 25)
        save_weights(SHIPPED / "appearance.npz", fit_appearance(skins, head))
    if "alignment" in steps:
        _retrain_alignment(photos, head, model, work, seed, effort)
    public = PublicFaces(data, work, photos=photos)
    if "quality" in steps:
        save_weights(SHIPPED / "information.npz", information_of(public, seed, round(2500 * effort)))
        for outdated in work.glob("default-*.npz"):
            outdated.unlink()
    if "own" in steps:
        fit_own_models(public, SHIPPED, seed, sface)
    if "papers" in steps:
        fit_paper_models(public, SHIPPED, seed)
    if "verdicts" in steps:
        names, stride = (OWN, _QUICK_STRIDE) if quick else (calibrated_names(), 1)
        set_bounds(public, names, sface, stride=stride)


def _few_of(photos: pd.DataFrame) -> pd.DataFrame:
    """A fifth of the people of LFW's View 1 and of CFP, and three of Pointing'04's, nearly level."""
    is_drawn = (pd.factorize(photos.person)[0] % _QUICK_STRIDE == 0) & (
        photos.view1 | (photos.dataset == "cfp")
    )
    is_level = (photos.fold <= 3) & photos.tilt.isin([0, 15])
    return photos[is_drawn | is_level].reset_index(drop=True)


def _retrain_alignment(
    photos: pd.DataFrame, head: MorphableHead, model: ShapeModel, work: Path, seed: int, effort: float
) -> None:
    seen = [{"dataset": "lfw", "part": "View 1, alignment", "labels": False, "folds": []}] + [
        {
            "dataset": name,
            "part": "alignment",
            "labels": name == "cfp",
            "folds": sorted(set(photos.fold[photos.dataset == name].tolist())),
        }
        for name in ("cfp", "pointing04")
    ]
    for rotation, weights in fit_profile_networks(photos, head, model, load_networks(), work, seed, effort):
        if rotation is None:
            save_weights(SHIPPED / "profile.npz", weights | {TRAINED_ON: np.array(json.dumps(seen))})
        else:
            save_weights(work / f"profile-{rotation}.npz", weights)
    for outdated in [*work.glob("faces-*.pickle"), *work.glob("default-*.npz")]:
        outdated.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds lfw, cfp, pointing04, london, orl and ict-facekit")
    parser.add_argument(
        "--work", type=Path, required=True, help="for checkpoints and aligned faces (3 GB); one per seed"
    )
    parser.add_argument("--steps", nargs="+", default=STEPS, choices=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sface", type=Path, help="the ONNX file to calibrate, if not the hub's")
    parser.add_argument(
        "--out", type=Path, help=f"a folder for the models; {FOLDER_VARIABLE} makes dfr use it"
    )
    parser.add_argument("--quick", action="store_true", help="try every step, on few photos; needs --out")
    args = parser.parse_args()
    if args.quick and args.out is None:
        parser.error("--quick gives poor models, which must not replace the shipped ones. Add --out DIR.")
    if args.out is None or args.out.resolve() == SHIPPED:
        retrain(args.data, args.work, args.steps, args.seed, args.sface, args.quick)
        return
    args.out.mkdir(parents=True, exist_ok=True)
    for file in [*SHIPPED.glob("*.npz"), *SHIPPED.glob("*.json")]:
        if not (args.out / file.name).exists():
            shutil.copyfile(file, args.out / file.name)
    # Each step loads the models of the steps before it, from the folder that dfr chose when it was imported.
    again = [sys.executable, "-m", "dfr_pipelines.retrain", *sys.argv[1:]]
    sys.exit(subprocess.call(again, env=os.environ | {FOLDER_VARIABLE: str(args.out)}))


if __name__ == "__main__":
    main()
