"""How near Dou's reconstruction comes to the true shape of rendered heads that no training saw."""

import io

import numpy as np
from PIL import Image
from scipy.spatial import procrustes

from dfr.faces.decode import Photo
from dfr.geometry.studio import Studio
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError

YAWS = (0, -15, 30, -45)
_SEED = 2015


def surface_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """The mean distance between vertices in mm, after the best similarity: one photo shows no size."""
    truth = truth.reshape(-1, 3)
    unit_truth, laid_on, _ = procrustes(truth, estimate.reshape(-1, 3))
    size = np.linalg.norm(truth - truth.mean(axis=0))
    return float(10 * size * np.linalg.norm(unit_truth - laid_on, axis=1).mean())


def shape_errors(alignment: str = "profile", people: int = 100) -> dict[str, dict[str, str]]:
    """Per method and yaw: the mean error, and the share of heads that it fits better than the mean shape."""
    extractor = Extractor(load_pipeline({"extends": "prfs-lbp", "alignment": {"method": alignment}}))
    studio, model = Studio(_SEED), extractor.model
    table: dict[str, dict[str, str]] = {"Mean shape": {}, "Exact landmarks": {}, "Detected landmarks": {}}
    for yaw in YAWS:
        errors = []
        for _ in range(people):
            pixels, truth = studio.photo(studio.person(), yaw)
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=92)
            try:
                found = extractor.finder.subject(Photo(file.getvalue()), Annotation())
            except ImageError:
                continue
            exact = found._replace(landmarks=model.markup.seen(truth)[:, :2])
            shapes = [
                model.grid.mean,
                *(model.grid.at(extractor.reconstruct(f).shape) for f in (exact, found)),
            ]
            errors.append([surface_error(model.grid.at(truth.shape), shape) for shape in shapes])
        by_method = np.transpose(errors)
        for cells, own in zip(table.values(), by_method, strict=True):
            wins = f" ({np.mean(own < by_method[0]):.0%})" if cells is not table["Mean shape"] else ""
            cells[f"{yaw}° ({len(errors)} heads)"] = f"{own.mean():.2f}{wins}"
    return table
