"""Which face of a photo is the subject, and where its landmarks lie."""

import math
from typing import NamedTuple

import numpy as np

from dfr.faces.crops import Region, Window, region_of
from dfr.faces.decode import Photo
from dfr.faces.detector import Detector, prominence, whole_of
from dfr.geometry.alignment import Aligner
from dfr.geometry.camera import Pose, pose_of
from dfr.geometry.pose_fit import fit_landmarks
from dfr.geometry.profile_marks import refine_profile
from dfr.geometry.profile_net import window_of
from dfr.geometry.shape_model import ShapeModel
from dfr.lockstep import Steps, alone
from dfr.pipeline.face import Annotation
from dfr.pipeline.found import Found
from dfr.pipeline.given_crops import GivenCrop
from dfr.status import ImageError, Status

MIN_CONFIDENCE = 0.35
_SURE = 0.6  # detection score × alignment confidence that ends the search
# The detector is unsure of most profiles, and further searches place them no better.
_SURE_PROFILE, _PROFILE_TURN = 0.4, 55.0
_CANDIDATES = 3  # per search
_HEAD_RADIUS_CM = 7.0
_REGION_MARGIN = 2.4
_REGION_SIZE = 224


class _Candidate(NamedTuple):
    found: Found
    window: Window
    certainty: float

    @property
    def is_sure(self) -> bool:
        is_profile = abs(self.found.fit.camera.turn) > _PROFILE_TURN
        return self.certainty >= (_SURE_PROFILE if is_profile else _SURE)

    def covers(self, window: Window) -> bool:
        """Whether a window is centred on this fitted head, where no other face can be."""
        camera = self.found.fit.camera
        return math.dist(window_of(camera)[:2], window[:2]) < _HEAD_RADIUS_CM * camera.scale

    def beats(self, other: "_Candidate", whole: Window) -> bool:
        """Two readings of one face compete by certainty, and two faces by prominence as well."""
        if math.dist(self.window[:2], other.window[:2]) < max(self.window.side, other.window.side) / 2:
            return self.certainty > other.certainty
        ours, theirs = (each.certainty * prominence(each.window, whole) for each in (self, other))
        return ours > theirs


class FaceFinder:
    def __init__(
        self, detector: Detector, aligner: Aligner, model: ShapeModel, marks: np.ndarray | None
    ) -> None:
        self.detector, self._aligner, self._model = detector, aligner, model
        self._marks = marks

    def subject(self, photo: Photo, annotation: Annotation) -> Found:
        """The most prominent face that aligns. Raises ImageError if there is none."""
        return alone(self.finding(photo, annotation))

    def finding(self, photo: Photo, annotation: Annotation) -> Steps[Found]:
        """`subject`, in steps."""
        if given := GivenCrop.of(photo, annotation):
            return self._refined((yield from self._in_crop(given)))
        if annotation.landmarks is not None:
            return self._from_landmarks(photo, np.asarray(annotation.landmarks, float))
        if annotation.box is not None:
            return self._refined(self._in_box(photo, np.asarray(annotation.box, float)))
        found = yield from self._search(photo)
        yield
        return self._refined(found)

    def _search(self, photo: Photo) -> Steps[Found]:
        best, detected = None, False
        for detections in self.detector.searches(photo):
            yield
            for detection in detections[:_CANDIDATES]:
                found = yield from self._align(photo, detection.window, len(detections))
                detected |= detection.score > _SURE
                if found.confidence >= MIN_CONFIDENCE:
                    candidate = _Candidate(found, detection.window, detection.score * found.confidence)
                    if best is None or candidate.beats(best, whole_of(photo)):
                        best = candidate
                    break
            if best and best.is_sure:
                break
        if best is None:
            raise ImageError(Status.ALIGNMENT_FAILED if detected else Status.NO_FACE)
        return best.found

    def everyone(self, photo: Photo) -> list[Found]:
        """Each face once, the most prominent first. Raises ImageError if there is none."""
        heads: list[_Candidate] = []
        for window, score in self.detector.every_face(photo):
            if any(head.is_sure and head.covers(window) for head in heads):
                continue
            found = alone(self._align(photo, window, 0))
            if found.confidence >= MIN_CONFIDENCE:
                heads.append(_Candidate(found, window_of(found.fit.camera), score * found.confidence))
        distinct: list[_Candidate] = []
        for head in sorted(heads, key=lambda head: -head.certainty):
            if not any(other.covers(head.window) for other in distinct):
                distinct.append(head)
        distinct.sort(key=lambda head: -head.certainty * prominence(head.window, whole_of(photo)))
        faces = [self._refined(head.found) for head in distinct] or [self.subject(photo, Annotation())]
        return [found._replace(face_count=len(faces)) for found in faces]

    def _align(self, photo: Photo, window: Window, face_count: int) -> Steps[Found]:
        region = surroundings(photo, window)
        fit, confidence, pose = yield from self._aligner(region, window)
        landmarks = self._model.markup.seen(fit)[:, :2]
        return Found(photo.size, region, window.box, fit, pose, landmarks, confidence, face_count)

    def _refined(self, found: Found) -> Found:
        return found if self._marks is None else refined(found, self._marks)

    def _in_box(self, photo: Photo, box: np.ndarray) -> Found:
        if not _is_near(photo, box.reshape(2, 2)) or (box[2:] - box[:2] < 2).any():
            raise ImageError(Status.INVALID_LANDMARKS, "the box is empty, or lies outside the photo")
        window = Window.around(box)
        # Boxes from other tools are tight or loose, and say nothing of roll.
        tries = [
            window._replace(side=window.side * size, angle=angle)
            for size in (1, 0.7)
            for angle in (0, 0.7, -0.7)
        ]
        found = alone(self._align(photo, tries[0], 1))
        if found.confidence < 0.9:
            others = (alone(self._align(photo, each, 1)) for each in tries[1:])
            found = max(found, *others, key=lambda face: face.confidence)
        if found.confidence < MIN_CONFIDENCE:
            raise ImageError(Status.ALIGNMENT_FAILED)
        return found._replace(box=box)

    def _in_crop(self, given: GivenCrop) -> Steps[Found]:
        """The user vouches for this face, so it is kept even if no head fits it. Its pose is then NaN."""
        photo, points = given
        if points is not None and (not _is_near(photo, points) or points.std(axis=0).max() < 1):
            raise ImageError(Status.INVALID_LANDMARKS, "five distinct points within the photo are needed")
        tries = []
        for window in given.windows():
            tries.append((yield from self._align(photo, window, 1)))
            if tries[-1].confidence >= _SURE:
                break
        found = max(tries, key=lambda face: face.confidence)._replace(given=given)
        return found if found.confidence >= MIN_CONFIDENCE else found._replace(pose=Pose(*[math.nan] * 3))

    def _from_landmarks(self, photo: Photo, landmarks: np.ndarray) -> Found:
        if landmarks.shape != (68, 2) or not _is_near(photo, landmarks) or landmarks.std(axis=0).min() < 1:
            raise ImageError(Status.INVALID_LANDMARKS, "68 distinct points within the photo are needed")
        # The jaw line follows the outline, not the skin, so the fit leaves out all of it but the chin.
        inner = np.r_[8, 17:68]
        fit = fit_landmarks(landmarks[inner], self._model.markup.select(inner))
        misfit = np.linalg.norm(self._model.markup.seen(fit)[inner, :2] - landmarks[inner], axis=1).mean()
        confidence = float(1 / (1 + (misfit / fit.camera.scale / 0.6) ** 3))
        if not confidence >= MIN_CONFIDENCE or abs(fit.camera.turn) > 120:
            raise ImageError(Status.INVALID_LANDMARKS, "the points do not form a face in the 68-point order")
        box = np.concatenate([landmarks.min(axis=0), landmarks.max(axis=0)])
        region, pose = surroundings(photo, Window.around(box)), pose_of(fit.camera.rotation)
        return Found(photo.size, region, box, fit, pose, landmarks, confidence, 1)


def refined(found: Found, marks: np.ndarray) -> Found:
    return found._replace(landmarks=refine_profile(marks, found.region, found.fit.camera, found.landmarks))


def surroundings(photo: Photo, face: Window) -> Region:
    return region_of(photo, face._replace(side=_REGION_MARGIN * face.side), _REGION_SIZE)


def _is_near(photo: Photo, points: np.ndarray) -> bool:
    """Whether finite points are centred in the photo, and reach no further than its own size beyond it."""
    relative = points / photo.size - 0.5
    return bool((np.abs(relative) < 1.5).all() and (np.abs(relative.mean(axis=0)) < 0.5).all())
