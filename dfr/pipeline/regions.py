"""Which regions of two faces a score rests on, for pipelines that describe a face as a whole."""

import cv2
import numpy as np

from dfr.features.blocks import Blocks
from dfr.geometry.lifting import Lifted
from dfr.geometry.shape_model import Fit
from dfr.matching.scoring import Patches, Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.extractor import Extractor

REGIONS = Blocks(5, 4)


def region_losses(extractor: Extractor, faces: list[tuple[Lifted, Fit]]) -> np.ndarray:
    """How far a pair's uncalibrated score falls when each of REGIONS is covered, in one face at a time."""
    first, second = (_covered_in_turn(extractor, *face) for face in faces)
    scores = score_tile(Scoring(parts=extractor.pipeline.scoring.parts), first, second)
    return scores[0, 0] - (scores[1:, 0] + scores[0, 1:]) / 2


def _covered_in_turn(extractor: Extractor, image: Lifted, fit: Fit) -> Signatures:
    """The whole face, and then one with each region in that region's mean colour."""
    shape = extractor.pipeline.spec.image.shape
    texture, index = (
        cv2.resize(image.texture, shape[::-1], interpolation=cv2.INTER_AREA),
        REGIONS.index(*shape),
    )
    textures = [texture, *(texture.copy() for _ in range(REGIONS.patches))]
    for region, covered in enumerate(textures[1:]):
        covered[index == region] = texture[index == region].mean(axis=0)
    visible = np.ones(shape, np.float32)
    faces = [extractor.signature(image._replace(texture=each, visibility=visible), fit) for each in textures]
    parts = {
        name: Patches(*map(np.stack, zip(*(face[name] for face in faces), strict=True))) for name in faces[0]
    }
    return Signatures(parts, np.zeros(len(faces)))
