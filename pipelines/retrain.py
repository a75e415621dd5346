"""Retrain every shipped model, seeded, in place in `dfr/models`. Run it again to resume."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines.own_models import fit_own_models
from dfr_pipelines.paper_models import fit_paper_models
from dfr_pipelines.public_faces import PublicFaces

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
from dfr.weights import SHIPPED, load_weights, save_weights

STEPS = ("shape", "appearance", "alignment", "own", "papers")


def retrain(data: Path, work: Path, steps: list[str], seed: int, sface: Path | None) -> None:
    work.mkdir(parents=True, exist_ok=True, mode=0o700)
    photos, networks = public_photos(data), load_networks()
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
        _retrain_alignment(photos, head, model, work, seed)
    public = PublicFaces(data, work)
    if "own" in steps:
        fit_own_models(public, SHIPPED, seed, sface)
    if "papers" in steps:
        fit_paper_models(public, SHIPPED, seed)


def _retrain_alignment(
    photos: pd.DataFrame, head: MorphableHead, model: ShapeModel, work: Path, seed: int
) -> None:
    seen = [{"dataset": "lfw", "part": "View 1, alignment", "labels": False, "folds": []}] + [
        {
            "dataset": name,
            "part": "alignment",
            "labels": True,
            "folds": sorted(set(photos.fold[photos.dataset == name].tolist())),
        }
        for name in ("cfp", "pointing04")
    ]
    for rotation, weights in fit_profile_networks(photos, head, model, load_networks(), work, seed):
        if rotation is None:
            save_weights(SHIPPED / "profile.npz", weights | {TRAINED_ON: np.array(json.dumps(seen))})
        else:
            save_weights(work / f"profile-{rotation}.npz", weights)
    for outdated in [*work.glob("faces-*.pickle"), *work.glob("default-*.npz")]:
        outdated.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds lfw, cfp, pointing04 and ict-facekit")
    parser.add_argument(
        "--work", type=Path, required=True, help="for checkpoints and aligned faces (3 GB); one per seed"
    )
    parser.add_argument("--steps", nargs="+", default=STEPS, choices=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sface", type=Path, help="the ONNX file to calibrate, if not the hub's")
    args = parser.parse_args()
    retrain(args.data, args.work, args.steps, args.seed, args.sface)


if __name__ == "__main__":
    main()
