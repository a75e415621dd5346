"""The synthesised frontal face, and the filling of what the photo hides (Shao et al., section III)."""

from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from dfr.geometry.camera import Camera
from dfr.geometry.lifting import Lifted
from dfr.geometry.rendering import render

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Fill = Literal["none", "interpolate", "mirror"]
GRAZING = 0.2  # below this cosine to the view, a small error of pose puts the backdrop on the skin
_EYES, _MOUTH = 0.5 + 0.3j, 0.5 + 0.8j  # in an upright crop of side 1


def upright_map(landmarks: np.ndarray, size: int) -> np.ndarray:
    """The 2 × 3 similarity from a crop to the photo that fixes the midpoints of the eyes and of the mouth."""
    points = landmarks[:, 0] + 1j * landmarks[:, 1]
    eyes, mouth = complex(points[36:48].mean()), complex(points[48:60].mean())
    factor = (mouth - eyes) / ((_MOUTH - _EYES) * size)
    shift = eyes - factor * (_EYES * size - (0.5 + 0.5j))
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def frontal_view(lifted: Lifted, vertices: np.ndarray, camera: Camera, size: int, fill: Fill) -> Lifted:
    """A lifted texture drawn on its geometry image. Off the face, pixels are black and not visible."""
    layers = np.dstack(
        [filled(lifted.texture, lifted.visibility > GRAZING, fill), lifted.visibility, lifted.points]
    )
    drawn = render(camera.project(vertices), layers, size, size)[0]
    return Lifted(np.rint(drawn[..., :3]).astype(np.uint8), drawn[..., 3], drawn[..., 4:])


def filled(texture: np.ndarray, known: np.ndarray, fill: Fill) -> np.ndarray:
    """The texture with its unknown texels replaced, by solving Poisson's equation within the known ones.

    `interpolate` is the smoothest surface. `mirror` has the gradients of the other side of the face
    (Pérez et al. 2003), so that it takes on the light of this side and leaves no seam.
    """
    if fill == "none" or known.all() or not known.any():
        return texture
    from scipy.sparse.linalg import splu

    gaps = np.flatnonzero(~known)
    equations = _laplacian(*known.shape)[gaps]
    solver = splu(equations[:, gaps].tocsc(), permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
    values = (texture * known[..., None]).reshape(known.size, -1).astype(float)
    boundary = -(equations @ values)
    values[gaps] = solver.solve(boundary)
    if fill == "mirror":
        mirrored = values.reshape(texture.shape)[:, ::-1].reshape(values.shape)
        values[gaps] = solver.solve(boundary + equations @ mirrored)
    return np.rint(values.reshape(texture.shape)).clip(0, 255).astype(np.uint8)


@cache
def _laplacian(height: int, width: int) -> "csr_array":
    from scipy.sparse import csr_array, diags_array, kronsum

    steps = (diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side)) for side in (width, height))
    return csr_array(kronsum(*(step.T @ step for step in steps)))
