"""What a signature holds and how two of them are scored. Every store records this."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Part(_Record):
    """`patches` vectors of `length` values, each with a weight from 0 to 1.

    The part scores Σ w·k(f, f') / (Σ w + prior) over its patches, which is Dou's Eq. 4 when `prior`
    is 0. The pair's weight w is the product of both faces' weights, or with `weighting="probe"` the
    square of the probe's (Shao). k is the cosine, or minus the L2 or Hellinger distance. Cosine
    vectors have any length: int8 ones fill ±127 in each patch.
    """

    name: str
    patches: int
    length: int
    dtype: Literal["int8", "float16", "float32"] = "int8"
    metric: Literal["cosine", "l2", "hellinger"] = "cosine"
    weighting: Literal["both", "probe"] = "both"
    prior: float = 0.0
    share: float = 1.0


class Calibration(_Record):
    """Maps a score s to (s − offset[a][b]) · gain[a][b], for symmetric tables and positive gains.

    a and b are the two faces' bins, `np.digitize(yaw, yaw_edges)`, on signed estimated yaw.
    """

    yaw_edges: tuple[float, ...]
    offset: tuple[tuple[float, ...], ...]
    gain: tuple[tuple[float, ...], ...]


class Scoring(_Record):
    """The mean of the parts' scores by `share`, then calibrated. Scores from `threshold` up match."""

    parts: tuple[Part, ...]
    calibration: Calibration | None = None
    threshold: float | None = None
    false_match_rate: float | None = None

    @property
    def symmetric(self) -> bool:
        return all(part.weighting == "both" for part in self.parts)


class Patches(NamedTuple):
    """One part of a signature: (..., patches, length) vectors and (..., patches) float32 weights.

    An image without a face has only zero weights.
    """

    vectors: np.ndarray
    weights: np.ndarray
