"""Which scaling of pixels a network wants, judged by how well it then tells rendered people apart.

Its graph does not say: a network may scale pixels itself in many ways, or hold that in its first weights.
"""

import logging
from typing import NamedTuple

import numpy as np

from dfr.errors import DfrError
from dfr.features.embedding import Embedder, Pixels, Runner
from dfr.pipeline.rendered_crops import CropStudio, computed_once
from dfr.pipeline.stages.images import NetworkImage
from dfr.weights import Weights

log = logging.getLogger("dfr")

# Where two do about as well, the earlier is the likelier.
_USUAL = {"from 0 to 255": (1.0, 0.0), "from −1 to 1": (1 / 127.5, -1.0), "from 0 to 1": (1 / 255, 0.0)}
_PEOPLE, _YAWS = 16, (-8.0, 8.0)
_CLEAR_LEAD = 0.1  # of one scaling's margin over another's
_TRAINED = 0.3  # a margin; SFace has 0.7, and under 0.15 with a wrong scaling
_COLLAPSED = 0.99  # strangers' mean cosine
_CHANCE = 0.6  # an area under the ROC curve
_VERSION = 1


class Separation(NamedTuple):
    """The mean cosines of one person's two crops and of strangers', and the area under their ROC curve."""

    mated: float
    strangers: float
    auc: float

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Separation":
        """From each person's two vectors in turn."""
        lengths = np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            return cls(1.0, 1.0, 0.5)
        scores = (vectors / lengths)[::2] @ (vectors / lengths)[1::2].T
        mated, strangers = scores.diagonal(), scores[~np.eye(len(scores), dtype=bool)]
        return cls(mated.mean(), strangers.mean(), (np.sign(mated[:, None] - strangers).mean() + 1) / 2)

    @property
    def margin(self) -> float:
        return self.mated - self.strangers

    def overrules(self, stated: "Separation") -> bool:
        """An untrained network tells people apart a little under any scaling, so it keeps the stated one."""
        is_telling = self.margin >= _TRAINED or stated.strangers > _COLLAPSED
        return is_telling and self.margin > stated.margin + _CLEAR_LEAD


def judged_pixels(runner: Runner, stated: Pixels, image: NetworkImage, key: str) -> Pixels:
    """The stated scaling, unless a usual one is clearly better. Raises DfrError if none is of any use."""
    choices = [stated, *(Pixels(*scaling, stated.channels) for scaling in _USUAL.values())]
    measured = computed_once(f"scaling-{key}-{_VERSION}", lambda: _measure(runner, choices, image))
    found = [Separation(*row) for row in measured["separations"].tolist()]
    better = [place for place, each in enumerate(found) if each.overrules(found[0])]
    best = max(found[place].margin for place in better or [0])
    chosen = next((place for place in better if found[place].margin > best - _CLEAR_LEAD), 0)
    own = found[chosen]
    if own.auc < _CHANCE or own.strangers > _COLLAPSED:
        raise DfrError(
            f"The network cannot tell rendered people apart (AUC {own.auc:.2f}; strangers' mean cosine "
            f"{own.strangers:.3f}), and no usual scaling of its pixels mends that. Check that it is a face "
            "network with its trained weights, or set its scale and offset in a pipeline file, where "
            "`judge_scaling = false` runs it as it is."
        )
    if chosen:
        log.info(
            "The network gets pixels %s, with which it tells rendered people apart better "
            "(a margin of %.2f in cosine, against %.2f with the pipeline's scaling).",
            *(list(_USUAL)[chosen - 1], own.margin, found[0].margin),
        )
    if own.margin < _TRAINED:
        log.warning(
            "The network hardly tells rendered people apart (a margin of %.2f in cosine, where SFace has "
            "0.7). Check its weights, and the scaling of its pixels.",
            own.margin,
        )
    return choices[chosen]


def _measure(runner: Runner, choices: list[Pixels], image: NetworkImage) -> Weights:
    studio = CropStudio(image)
    people = [studio.person() for _ in range(_PEOPLE)]
    crops = np.array([studio.crop(person, yaw, plain=True) for person in people for yaw in _YAWS])
    vectors = {pixels: Embedder(runner, pixels)(crops) for pixels in dict.fromkeys(choices)}
    among_others, alone = vectors[choices[0]][0], Embedder(runner, choices[0])(crops[:1])[0]
    if np.linalg.norm(alone - among_others) > 0.01 * np.linalg.norm(alone):
        raise DfrError(
            "The network gives one image another vector each time, or in another batch, as in training. "
            "Call model.eval() before you export it."
        )
    return {"separations": np.array([Separation.of(vectors[pixels]) for pixels in choices])}
