"""Shao et al.'s yaw estimator: a linear regression on the HG features of an upright 2D crop."""

from dfr.geometry.frontal import upright_map
from dfr.pipeline.finder import Found
from dfr.pipeline.stages.images import flat_image
from dfr.pipeline.stages.learned_descriptors import Hg
from dfr.weights import Weights

YAW_SIZE = 64
YAW_FEATURES = Hg(method="hg", blocks=(1, 1), step=2, dimensions=24, gaussians=64, kept=64)


class HgYaw:
    def __init__(self, learned: Weights) -> None:
        self._describe = YAW_FEATURES.build((YAW_SIZE, YAW_SIZE), learned)
        self._slope, self._intercept = learned["slope"], float(learned["intercept"])

    def __call__(self, found: Found) -> float:
        crop = flat_image(found.region, upright_map(found.landmarks, YAW_SIZE), (YAW_SIZE, YAW_SIZE))
        return float(self._describe(crop)[0] @ self._slope) + self._intercept
