"""A shape model from the user's own registered meshes."""

import re
from pathlib import Path

import numpy as np
import trimesh
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from dfr.datasets.folders import is_clutter
from dfr.errors import DfrError
from dfr.geometry.grid import face_places
from dfr.geometry.shao import INNER_LANDMARKS
from dfr.geometry.shape_model import IDENTITY_LENGTH, ShapeModel
from dfr.training.examples import TooLittleDataError
from dfr.training.heads import fit_morphable_head
from dfr.training.shapes import shape_weights
from dfr.weights import Weights, expand

LANDMARKS_FILE = "landmarks68.txt"
SUFFIXES = (".obj", ".ply", ".off")
LEAST_MESHES, MOST_MESHES = 30, 500
_MOST_MISFIT = 1.0  # centimetres between a landmark and the shipped head's, on average


def shape_from_meshes(folder: Path, shipped: Weights, seed: int) -> Weights:
    """New identity shapes and dictionaries, with the expressions and Face Mesh's places of `shipped`."""
    files, landmarks = _mesh_files(folder, seed), _read_landmarks(folder / LANDMARKS_FILE)
    model, first = ShapeModel.from_weights(expand(shipped)), _read_mesh(files[0])
    if landmarks.max() >= len(first.vertices):
        raise DfrError(
            f"{LANDMARKS_FILE} names vertex {landmarks.max()}, but {files[0]} has {len(first.vertices)}."
        )
    placed = []
    for file in files:
        mesh = _read_mesh(file)
        if mesh.vertices.shape != first.vertices.shape or not np.array_equal(mesh.faces, first.faces):
            raise DfrError(f"{file} is not registered to {files[0].name}: its vertices or triangles differ.")
        placed.append(_in_head_frame(file, np.array(mesh.vertices), landmarks, model.markup.mean))
    # Heads keep their differences in size, unless those are so large as to be other units.
    scales = np.array([scale for _, scale in placed])
    sizes = np.median(scales) / scales
    sizes[np.abs(np.log(sizes)) > np.log(1.5)] = 1
    centre = model.markup.mean[INNER_LANDMARKS].mean(axis=0)
    meshes = np.array([size * v + centre for (v, _), size in zip(placed, sizes, strict=True)], np.float32)
    head, people = fit_morphable_head(
        meshes, np.zeros_like(meshes[:1]), np.array(first.faces, np.int32), landmarks
    )
    if not head.basis.any():
        raise DfrError(f"The meshes in {folder} are all the same shape. Give one for each person.")
    # The alignment network predicts the shipped coefficients. A rotation of the new ones, which leaves
    # the model as it is, gives them as nearly as possible the same meaning.
    identity = slice(IDENTITY_LENGTH)
    turn = orthogonal_procrustes(head.sample(face_places()).basis[identity].T, model.grid.basis[identity].T)[
        0
    ]
    head.basis[identity] = np.tensordot(turn.T, head.basis[identity], 1)
    weights = shape_weights(head, people @ turn, shipped["mesh_places"], seed)
    for name in weights:
        if name.removesuffix(".scale").endswith("_basis"):
            weights[name][IDENTITY_LENGTH:] = shipped[name][IDENTITY_LENGTH:]
    return weights


def _mesh_files(folder: Path, seed: int) -> list[Path]:
    files = sorted(f for f in folder.rglob("*") if f.suffix.lower() in SUFFIXES and not is_clutter(f.name))
    if len(files) < LEAST_MESHES:
        raise TooLittleDataError(
            f"A shape model needs at least {LEAST_MESHES} meshes of people ({', '.join(SUFFIXES)}). "
            f"{folder} has {len(files)}."
        )
    return [
        files[index] for index in np.sort(np.random.default_rng(seed).permutation(len(files))[:MOST_MESHES])
    ]


def _read_landmarks(file: Path) -> np.ndarray:
    wanted = "the 68 vertex numbers of the 68-point markup, counted from 0"
    try:
        words = re.findall(r"[^\s,;\[\]\"']+", file.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise DfrError(f"{file} cannot be read as UTF-8 text. It must hold {wanted}.") from error
    if other := [word for word in words if not word.isdecimal() or len(word) > 9]:
        raise DfrError(f"{file} holds {other[0]!r}. It must hold only {wanted}.")
    if len(words) != 68:
        raise DfrError(f"{file} holds {len(words)} numbers. It must hold {wanted}.")
    return np.array(words, int)


def _read_mesh(file: Path) -> trimesh.Trimesh:
    try:
        mesh = trimesh.load_mesh(
            file, process=False, maintain_order=True, skip_materials=True, fix_texture=False
        )
    except Exception as error:  # each format's reader has errors of its own
        raise DfrError(f"{file} cannot be read as a mesh ({error}).") from error
    if not len(mesh.faces) or not np.isfinite(mesh.vertices).all():
        raise DfrError(f"{file} has no triangles, or vertices that are not numbers.")
    return mesh


def _in_head_frame(
    file: Path, vertices: np.ndarray, landmarks: np.ndarray, markup: np.ndarray
) -> tuple[np.ndarray, float]:
    """The vertices about their landmarks' centre, turned and scaled onto the markup's; and that scale."""
    inner, wanted = landmarks[INNER_LANDMARKS], markup[INNER_LANDMARKS] - markup[INNER_LANDMARKS].mean(axis=0)
    vertices = vertices - vertices[inner].mean(axis=0)
    if size := np.linalg.norm(vertices[inner]):
        scale = float(np.linalg.norm(wanted) / size)
        vertices = scale * Rotation.align_vectors(wanted, vertices[inner])[0].apply(vertices)
        if np.linalg.norm(vertices[inner] - wanted, axis=1).mean() < _MOST_MISFIT:
            return vertices, scale
    raise DfrError(f"The vertices in {LANDMARKS_FILE} do not form a face in the 68-point order on {file}.")
