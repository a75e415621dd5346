"""Facts about the 68-point markup."""

import numpy as np

# The point that each one becomes in a mirror.
MIRRORED = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]  # fmt: skip
_LOOKING_RIGHT = np.r_[0:9, 17, 19, 21, 36:40, 41, 40, 27:31, 33, 32, 31, 48, 51, 62, 57, 66]


def profile_points(looks_right: bool) -> np.ndarray:
    """The 30 points that a profile shows, in the order in which CFP marks them."""
    return _LOOKING_RIGHT if looks_right else MIRRORED[_LOOKING_RIGHT]
