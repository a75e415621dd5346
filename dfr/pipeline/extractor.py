"""Run a pipeline on one photo."""

from functools import cached_property

import cv2
import numpy as np

from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.faces.detector import Detector
from dfr.features.projection import Projection, to_int8
from dfr.geometry.alignment import Aligner, MeshAligner, ProfileAligner
from dfr.geometry.lifting import Lifted
from dfr.geometry.profile_net import window_of
from dfr.geometry.shape_model import Fit
from dfr.matching.scoring import Patches
from dfr.pipeline.face import Face, Hints
from dfr.pipeline.finder import FaceFinder, Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.descriptors import Describe
from dfr.pipeline.stages.shapes import Reconstruct
from dfr.status import ImageError, Status
from dfr.weights import expand

_NO_HINTS = Hints()
_FACE_CM = 15.0  # brow to chin, and about ear to ear


class Extractor:
    """One per thread. Each stage is built on first use, so that training can run the early ones alone."""

    def __init__(self, pipeline: Pipeline) -> None:
        cv2.setNumThreads(1)
        self.pipeline = pipeline
        self.model = pipeline.shape_model()
        self._occlusion = {name: pipeline.arrays(f"{name}.occlusion") for name in pipeline.spec.parts}

    def extract(self, photo: Photo, hints: Hints = _NO_HINTS) -> Face:
        """The photo's subject. Raises ImageError if it has none."""
        return self.face(self.finder.subject(photo, hints))

    def extract_all(self, photo: Photo) -> list[Face]:
        return [self.face(found) for found in self.finder.everyone(photo)]

    def face(self, found: Found, fit: Fit | None = None) -> Face:
        """Describe a face that was found, through the pipeline's own reconstruction or through `fit`."""
        fit = fit or self.reconstruct(found)
        yaw, pitch, roll = found.pose
        return Face(
            face_count=found.face_count,
            box=found.box.astype(np.float32),
            landmarks=found.landmarks.astype(np.float32),
            yaw=yaw,
            pitch=pitch,
            roll=roll,
            confidence=found.confidence,
            face_size=_FACE_CM * found.fit.camera.scale,
            sharpness=_sharpness(found),
            camera=fit.camera.to_vector(),
            shape=fit.shape,
            signature=self.signature(self.image(found, fit), fit),
        )

    def image(self, found: Found, fit: Fit) -> Lifted:
        return self.pipeline.spec.image.draw(found, fit, self.model)

    def describe(self, part: str, image: Lifted, fit: Fit) -> Patches:
        """A part before its projection."""
        spec = self.pipeline.spec.parts[part]
        if spec.descriptor.uses_occlusion and spec.occlusion.method == "none":
            image = image._replace(visibility=np.ones_like(image.visibility))
        weights = spec.occlusion.weigh(spec.descriptor.layout, image, fit, self._occlusion[part])
        return Patches(self._descriptors[part](image), weights)

    def signature(self, image: Lifted, fit: Fit) -> dict[str, Patches]:
        signature = {}
        for name, part in self.pipeline.spec.parts.items():
            vectors, weights = self.describe(name, image, fit)
            if name in self._projections:
                vectors = self._projections[name](vectors, fit.camera.turn)
            if not np.isfinite(vectors).all():
                raise ImageError(
                    Status.ALIGNMENT_FAILED, f"the descriptor {name!r} gave values that are not finite"
                )
            if part.metric != "cosine" and np.abs(vectors).max() > np.finfo(np.float16).max:
                raise DfrError(
                    f"The descriptor {name!r} exceeds 65,504, the limit for {part.metric}. Scale it down."
                )
            signature[name] = Patches(
                to_int8(vectors) if part.metric == "cosine" else vectors.astype(np.float16), weights
            )
        return signature

    @cached_property
    def finder(self) -> FaceFinder:
        networks = self.pipeline.networks
        aligner: Aligner
        if self.pipeline.spec.alignment.method == "mesh":
            aligner = MeshAligner(networks, self.model)
        else:
            aligner = ProfileAligner(networks, self.model, self.pipeline.alignment_weights)
        marks = (
            self.pipeline.alignment_weights["marks"].astype(np.float32)
            if self.pipeline.spec.alignment.refine
            else None
        )
        return FaceFinder(Detector(networks), aligner, self.model, marks)

    @cached_property
    def reconstruct(self) -> Reconstruct:
        pipeline = self.pipeline
        return pipeline.spec.shape.build(self.model, expand(pipeline.shape_weights), pipeline.arrays("shape"))

    @cached_property
    def _descriptors(self) -> dict[str, Describe]:
        spec = self.pipeline.spec
        return {
            name: part.descriptor.build(spec.image.shape, self.pipeline.arrays(f"{name}.descriptor"))
            for name, part in spec.parts.items()
        }

    @cached_property
    def _projections(self) -> dict[str, Projection]:
        learned = [name for name, part in self.pipeline.spec.parts.items() if part.projection.learned]
        return {name: Projection(self.pipeline.stored(f"{name}.projection")) for name in learned}


def _sharpness(found: Found) -> float:
    """The spread of the Laplacian over that of the grey levels, on the middle of the face at 64 pixels."""
    window = window_of(found.fit.camera)
    grey = cv2.cvtColor(found.region.crop(window._replace(side=window.side / 2), 64), cv2.COLOR_RGB2GRAY)
    return float(
        cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() / (cv2.meanStdDev(grey)[1].item() + 1)
    )
