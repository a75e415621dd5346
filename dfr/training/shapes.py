"""The shape model that pipelines carry."""

import numpy as np

from dfr.geometry.grid import face_places
from dfr.geometry.shape_model import ShapeModel
from dfr.training.heads import MorphableHead
from dfr.weights import Weights

QUANTISED = ("grid_basis",)


def shape_weights(head: MorphableHead, mesh_places: np.ndarray) -> Weights:
    model = ShapeModel(head.sample(face_places()), head.markup, head.sample(mesh_places))
    weights = {"mesh_places": mesh_places}
    for name, points in model._asdict().items():
        weights |= {f"{name}_mean": points.mean, f"{name}_basis": points.basis}
    return weights
