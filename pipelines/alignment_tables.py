"""Failures and landmark errors on people left out of training, beside Face Mesh alone."""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines.public_faces import PublicFaces
from PIL import Image

from dfr.faces.decode import Photo
from dfr.faces.detector import Detector
from dfr.faces.downloads import load_networks
from dfr.faces.mesh import MESH_MARGIN, FaceMesh, window_for
from dfr.geometry.profile_marks import refine_profile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import surroundings
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError
from dfr.training.corpus import ROTATIONS, scored_in
from dfr.training.profile_samples import cfp_marks

_MARKS = [12, 21, 25, 8]  # CFP's outer eye corner, nose tip, mouth corner and chin
_BRIDGE, _CHIN = 18, 8


def measure(public: PublicFaces) -> dict[str, float]:
    photos = public.photos
    poses = pd.DataFrame(
        [(*face.pose, face.confidence) if face else (np.nan,) * 4 for face in public.faces],
        columns=["yaw", "pitch", "roll", "confidence"],
    )
    turn = photos.pan.abs()
    distances = pd.Series({row: _mark_distance(public, row) for row in public.rows(photos.profile)})
    unrefined = distances.mean()
    for rotation in range(ROTATIONS if public.alignment == "profile" else 0):
        regressors = public.marks(rotation)
        for row in public.rows(photos.profile & scored_in(photos, rotation)):
            distances[row] = _mark_distance(public, row, regressors)
    mirror_yaw, mirror_roll, milliseconds = _mirrored(public)
    return {
        "Pointing'04 failed, %": 100 * poses.yaw[turn >= 0].isna().mean(),
        # These labels say where people aimed, partly with their eyes. They are not the head's angles.
        **{
            f"median |yaw| when aiming {aim}° aside": poses.yaw.abs()[turn == aim].median()
            for aim in (30, 60, 90)
        },
        "|roll| within 45°": poses.roll.abs()[turn <= 45].mean(),
        "|roll| from 75°": poses.roll.abs()[turn >= 75].mean(),
        "CFP profiles failed, %": 100 * poses.yaw[photos.profile].isna().mean(),
        "  beyond 60°, %": 100 * (poses.yaw[photos.profile].abs() > 60).mean(),
        "  mark distance, % of bridge to chin": distances.mean(),
        "  median": distances.median(),
        "  mean without refinement": unrefined,
        "  in the most confident quarter": distances[
            poses.confidence[distances.index].nlargest(len(distances) // 4).index
        ].mean(),
        "  in the least confident quarter": distances[
            poses.confidence[distances.index].nsmallest(len(distances) // 4).index
        ].mean(),
        "mirrored: |yaw + yaw'|": mirror_yaw,
        "mirrored: |roll + roll'|": mirror_roll,
        "CPU ms to find and align, 1/3 profiles": milliseconds,
    }


def _mark_distance(public: PublicFaces, row: int, regressors: np.ndarray | None = None) -> float:
    face = public.faces[row]
    assert face is not None
    points, numbers = cfp_marks(public.photos.file[row])
    landmarks = face.landmarks
    if regressors is not None:
        landmarks = refine_profile(regressors, face.region, face.fit.camera, landmarks)
    return _distance(landmarks[numbers[_MARKS]], points)


def _raw_mesh_distance(public: PublicFaces) -> float:
    """Face Mesh's own points after two passes, on every profile and with no shape model."""
    networks, distances = load_networks(), []
    detector, face_mesh = Detector(networks), FaceMesh(networks)
    for file in public.photos.file[public.photos.profile]:
        photo, (marks, numbers) = Photo(file.read_bytes()), cfp_marks(file)
        if found := next(filter(None, detector.searches(photo)), None):
            window = found[0].window
            region = surroundings(photo, window)
            points, _ = face_mesh(region, window._replace(side=MESH_MARGIN * window.side))
            points, _ = face_mesh(region, window_for(points, np.arctan2(*(points[263] - points[33])[1::-1])))
            distances.append(
                _distance(points[[33, 4, 61, 152] if numbers[0] == 0 else [263, 4, 291, 152], :2], marks)
            )
    return float(np.mean(distances))


def _distance(found: np.ndarray, marks: np.ndarray) -> float:
    return (
        100
        * np.linalg.norm(found - marks[_MARKS], axis=1).mean()
        / np.linalg.norm(marks[_BRIDGE] - marks[_CHIN])
    )


def _mirrored(public: PublicFaces) -> tuple[float, float, float]:
    """The shipped aligner on 200 frontal and 100 profile photos of CFP, and on their mirror images."""
    settings = {
        "extends": "default",
        "alignment": {"method": public.alignment, "refine": public.alignment == "profile"},
    }
    finder, photos = Extractor(load_pipeline(settings)).finder, public.photos
    files = [
        *photos.file[(photos.dataset == "cfp") & ~photos.profile][::7][:200],
        *photos.file[photos.profile][::6],
    ]
    sums, seconds = [], []
    for file in files:
        poses = []
        for pixels in (np.asarray(Image.open(file).convert("RGB"))[:, ::step] for step in (1, -1)):
            Image.fromarray(pixels).save(data := io.BytesIO(), "BMP")
            photo = Photo(data.getvalue())
            photo.pixels()
            start = time.process_time()
            try:
                poses.append(finder.subject(photo, Annotation()).pose)
            except ImageError:
                break
            finally:
                seconds.append(time.process_time() - start)
        else:
            sums.append(np.abs(np.sum(poses, axis=0)))
    yaw, _, roll = np.mean(sums, axis=0)
    return yaw, roll, 1000 * float(np.sort(seconds)[:-3].mean())  # the slowest calls load the networks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="the work folder of the retraining")
    args = parser.parse_args()
    figures = {name: measure(PublicFaces(args.data, args.work, name)) for name in ("mesh", "profile")}
    print(pd.DataFrame(figures).round(2).to_string())
    print(f"Face Mesh's own mark distance: {_raw_mesh_distance(PublicFaces(args.data, args.work)):.2f}")


if __name__ == "__main__":
    main()
