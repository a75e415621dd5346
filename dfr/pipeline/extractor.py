"""Run a pipeline on photos."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import cv2
import numpy as np

from dfr.compiled import start_numba
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.faces.detector import Detector
from dfr.features.information import Assessment, Assessor
from dfr.features.projection import Projection, to_int8
from dfr.geometry.alignment import Aligner, MeshAligner, ProfileAligner
from dfr.geometry.lifting import Lifted
from dfr.geometry.profile_net import window_of
from dfr.geometry.shape_model import Fit
from dfr.lockstep import in_lockstep
from dfr.matching.scoring import Patches
from dfr.pipeline.face import Annotation, Face
from dfr.pipeline.finder import FaceFinder, Found, refined
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.descriptors import DescribeBatch
from dfr.pipeline.stages.shapes import Reconstruct
from dfr.status import ImageError, Status
from dfr.weights import expand

_NO_ANNOTATION = Annotation()
_FACE_CM = 15.0  # brow to chin, and about ear to ear


class Extractor:
    """One per thread. Each stage is built on first use, so that training can run the early ones alone."""

    def __init__(self, pipeline: Pipeline) -> None:
        cv2.setNumThreads(1)
        self.pipeline = pipeline
        self.model = pipeline.shape_model()
        self._occlusion = {name: pipeline.arrays(f"{name}.occlusion") for name in pipeline.spec.parts}

    def extract(self, photo: Photo, annotation: Annotation = _NO_ANNOTATION) -> Face:
        """The photo's subject. Raises ImageError if it has none."""
        return self.face(self.finder.subject(photo, annotation))

    def extract_batch(self, photos: Sequence[tuple[Photo, Annotation]]) -> list[Face | ImageError]:
        """The same for several photos, and quicker. A photo without a subject gives its error."""
        outcomes = self.find_batch(photos)
        founds = [each for each in outcomes if isinstance(each, Found)]
        faces = iter(self._faces(founds, list(map(self.reconstruct, founds))) if founds else ())
        return [next(faces) if isinstance(each, Found) else each for each in outcomes]

    def find_batch(self, photos: Sequence[tuple[Photo, Annotation]]) -> list[Found | ImageError]:
        searched = iter(in_lockstep(self.finder.finding(*each) for each in photos if each[1].found is None))
        return [
            next(searched) if annotation.found is None else self._adopted(annotation.found)
            for _, annotation in photos
        ]

    def _adopted(self, found: Found | ImageError) -> Found | ImageError:
        """Another pipeline's find, with the landmarks that this one would have given it."""
        if isinstance(found, ImageError):
            return found
        found = found._replace(landmarks=self.model.markup.seen(found.fit)[:, :2])
        return found if self._marks is None else refined(found, self._marks)

    def extract_all(self, photo: Photo) -> list[Face]:
        return [self.face(found) for found in self.finder.everyone(photo)]

    def face(self, found: Found, fit: Fit | None = None) -> Face:
        """Describe a face that was found, through the pipeline's own reconstruction or through `fit`."""
        return self._faces([found], [fit or self.reconstruct(found)])[0]

    def image(self, found: Found, fit: Fit) -> Lifted:
        return self._image(found, fit, self.assess(found) if self.pipeline.spec.uses_information else None)

    def assess(self, found: Found) -> Assessment:
        return self._assessor(found.region, found.fit.camera)

    def describe(self, part: str, image: Lifted, fit: Fit) -> Patches:
        """A part before its projection."""
        return self._described(part, [image], [fit])[0]

    def signature(self, image: Lifted, fit: Fit) -> dict[str, Patches]:
        return self.signatures([image], [fit])[0]

    def _faces(self, founds: Sequence[Found], fits: Sequence[Fit]) -> list[Face]:
        assessments = list(map(self.assess, founds))
        signatures = self.signatures(list(map(self._image, founds, fits, assessments, strict=True)), fits)
        return list(map(_face, founds, fits, assessments, signatures, strict=True))

    def _image(self, found: Found, fit: Fit, assessment: Assessment | None) -> Lifted:
        stage = self.pipeline.spec.image
        image = stage.draw(found, fit, self.model)
        if assessment is None:
            return image
        # The map lies over the lifted texture. Any other image has the face's quality throughout.
        everywhere = np.full((1, 1), assessment.quality, np.float32)
        return image._replace(information=assessment.information if stage.method == "lifted" else everywhere)

    def signatures(self, images: Sequence[Lifted], fits: Sequence[Fit]) -> list[dict[str, Patches]]:
        names = self.pipeline.spec.parts
        parts = [
            list(map(partial(self._stored, name), self._described(name, images, fits), fits, strict=True))
            for name in names
        ]
        return [dict(zip(names, face, strict=True)) for face in zip(*parts, strict=True)]

    def _described(self, part: str, images: Sequence[Lifted], fits: Sequence[Fit]) -> list[Patches]:
        spec = self.pipeline.spec.parts[part]
        if spec.descriptor.uses_occlusion and spec.occlusion.method == "none":
            images = [image._replace(visibility=np.ones_like(image.visibility)) for image in images]
        if not spec.uses_information:
            images = [image._replace(information=None) for image in images]
        weigh = partial(spec.occlusion.weigh, spec.descriptor.layout, learned=self._occlusion[part])
        return list(
            map(Patches, self._vectors(part, images), map(weigh, images, fits, strict=True), strict=True)
        )

    def _vectors(self, part: str, images: Sequence[Lifted]) -> Sequence[np.ndarray]:
        return self._descriptors[part](images)

    def _stored(self, name: str, patches: Patches, fit: Fit) -> Patches:
        (vectors, weights), metric = patches, self.pipeline.spec.parts[name].metric
        if name in self._projections and np.isfinite(vectors).all():
            vectors = self._projections[name](vectors, fit.camera.turn)
            weights = weights * self._projections[name].distinctiveness(vectors)
        if not np.isfinite(vectors).all():
            raise ImageError(
                Status.ALIGNMENT_FAILED, f"the descriptor {name!r} gave values that are not finite"
            )
        if metric != "cosine" and np.abs(vectors).max() > np.finfo(np.float16).max:
            raise DfrError(f"The descriptor {name!r} exceeds 65,504, the limit for {metric}. Scale it down.")
        dtype = self.pipeline.spec.parts[name].dtype
        return Patches(to_int8(vectors) if dtype == "int8" else vectors.astype(dtype), weights)

    @cached_property
    def finder(self) -> FaceFinder:
        # The networks compile without the GIL.
        with ThreadPoolExecutor(1) as meanwhile:
            detector = meanwhile.submit(Detector, self.pipeline.networks)
            meanwhile.submit(start_numba)
            aligner = self._build_aligner()
        return FaceFinder(detector.result(), aligner, self.model, self._marks)

    def _build_aligner(self) -> Aligner:
        if self.pipeline.spec.alignment.method == "mesh":
            return MeshAligner(self.pipeline.networks, self.model)
        return ProfileAligner(self.pipeline.networks, self.model, self.pipeline.alignment_weights)

    @cached_property
    def _marks(self) -> np.ndarray | None:
        is_refined = self.pipeline.spec.alignment.refine
        return self.pipeline.alignment_weights["marks"].astype(np.float32) if is_refined else None

    @cached_property
    def _assessor(self) -> Assessor:
        return Assessor(self.pipeline.information_weights, self.model.grid.mean)

    @cached_property
    def reconstruct(self) -> Reconstruct:
        pipeline = self.pipeline
        return pipeline.spec.shape.build(self.model, expand(pipeline.shape_weights), pipeline.arrays("shape"))

    @cached_property
    def _descriptors(self) -> dict[str, DescribeBatch]:
        spec = self.pipeline.spec
        return {
            name: part.descriptor.build_for_batches(
                spec.image.shape, self.pipeline.arrays(f"{name}.descriptor")
            )
            for name, part in spec.parts.items()
        }

    @cached_property
    def _projections(self) -> dict[str, Projection]:
        learned = [name for name, part in self.pipeline.spec.parts.items() if part.projection.learned]
        return {name: Projection(self.pipeline.stored(f"{name}.projection")) for name in learned}


def _face(found: Found, fit: Fit, assessment: Assessment, signature: dict[str, Patches]) -> Face:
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
        quality=assessment.quality,
        camera=fit.camera.to_vector(),
        shape=fit.shape,
        signature=signature,
    )


def _sharpness(found: Found) -> float:
    """The spread of the Laplacian over that of the grey levels, on the middle of the face at 64 pixels."""
    window = window_of(found.fit.camera)
    grey = cv2.cvtColor(found.region.crop(window._replace(side=window.side / 2), 64), cv2.COLOR_RGB2GRAY)
    return float(
        cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() / (cv2.meanStdDev(grey)[1].item() + 1)
    )
