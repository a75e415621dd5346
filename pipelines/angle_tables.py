"""Angle errors where the truth is known: on rendered heads, and on photos of unseen people turned in 3D."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines.rendered_tables import as_photo

from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.grid import head_places
from dfr.geometry.profile_net import PIVOT
from dfr.geometry.rendering import render
from dfr.geometry.shape_model import LinearPoints
from dfr.geometry.studio import Person, Studio
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import FaceFinder
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError
from dfr.training.corpus import public_photos
from dfr.training.heads import sample_facekit
from dfr.training.turning import whole_skin

Head = Callable[[float, float], np.ndarray]  # from yaw and pitch to RGB pixels

LEVEL = [(yaw, 0) for yaw in range(-90, 91, 15)]
NODDING = [(yaw, pitch) for yaw in (0, 30, 45, 60, 90) for pitch in (-45, -30, -15, 15, 30, 45)]
_SIZE, _FIELD_CM, _GREY = 256, 36.0, 128


def rendered_heads(seed: int) -> Iterator[Head]:
    def pixels(person: Person, yaw: float, pitch: float) -> np.ndarray:
        return studio.photo(person, yaw, pitch)[0]

    studio = Studio(seed)
    while True:
        yield partial(pixels, studio.person())


def turned_photos(data: Path, finder: FaceFinder, seed: int) -> Iterator[Head]:
    """One near-frontal photo each of LFW's people of whom the alignment network saw no photo."""
    photos = public_photos(data)
    unseen = photos[
        (photos.dataset == "lfw") & ~photos.shared & ~photos.person.isin(photos.person[photos.view1])
    ]
    grid = sample_facekit(data / "ict-facekit" / "head.npz", 0)[0].sample(head_places())
    grid = LinearPoints(*(part.astype(np.float32) for part in grid))
    for file in unseen.groupby("person").file.first().sample(frac=1, random_state=seed):
        photo = Photo(file.read_bytes())
        face = finder.subject(photo, Annotation())
        if abs(face.pose.yaw) <= 15:
            yield partial(_turned, grid.at(face.fit.shape), whole_skin(photo, face.fit, grid).texture)


def _turned(vertices: np.ndarray, texture: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
    camera = Camera(rotation_of(yaw, pitch, 0), _SIZE / _FIELD_CM, np.zeros(2))
    camera = camera._replace(shift=_SIZE / 2 - camera.project(PIVOT / 2)[:2])
    image, covered = render(camera.project(vertices), texture, _SIZE, _SIZE)
    return np.where(covered[..., None], image, _GREY).clip(0, 255).astype(np.uint8)


def angle_errors(finder: FaceFinder, heads: Iterable[Head], poses: list[tuple[int, int]]) -> pd.DataFrame:
    """Absolute errors, infinite where no face is found. Every other head turns the other way to nod."""
    rows = []
    for number, head in enumerate(heads):
        for yaw, pitch in poses:
            truth = (-yaw if pitch and number % 2 else yaw, pitch, 0)
            try:
                errors = np.abs(
                    np.subtract(finder.subject(as_photo(head(*truth[:2])), Annotation()).pose, truth)
                )
            except ImageError:
                errors = np.full(3, np.inf)
            rows.append((yaw, pitch, *errors))
    return pd.DataFrame(rows, columns=["yaw", "pitch", "yaw_error", "pitch_error", "roll_error"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    finder = Extractor(load_pipeline()).finder
    sources = {
        "Rendered heads": rendered_heads(args.seed),
        "Turned photos": turned_photos(args.data, finder, args.seed),
    }
    for title, heads in sources.items():
        errors = angle_errors(finder, islice(heads, args.people), LEVEL + NODDING)
        medians = errors.groupby(["pitch", "yaw"]).median().round(1)
        print(
            f"{title}: no face in {np.isinf(errors.yaw_error).sum()} of {len(errors)}. Median errors, level:"
        )
        print(medians.loc[0].T.to_string())
        for name in ("pitch_error", "yaw_error"):
            print(f"Median {name}:\n{medians[name].unstack('pitch').dropna().to_string()}")


if __name__ == "__main__":
    main()
