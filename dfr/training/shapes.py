"""The shape model that pipelines carry, with Dou's dictionaries for it."""

import numpy as np

from dfr.geometry.grid import face_places
from dfr.geometry.shape_model import ShapeModel
from dfr.training.dou import fit_dou
from dfr.training.heads import MorphableHead
from dfr.weights import Weights, quantised


def shape_weights(head: MorphableHead, people: np.ndarray, mesh_places: np.ndarray, seed: int) -> Weights:
    """The content of `shape.npz`. `people` has the identity coefficients of the training heads."""
    model = ShapeModel(head.sample(face_places()), head.markup, head.sample(mesh_places))
    weights = {"mesh_places": mesh_places, **fit_dou(model, people, seed)}
    for name, points in model._asdict().items():
        weights |= {f"{name}_mean": points.mean, f"{name}_basis": points.basis}
    return quantised(weights, "grid_basis")
