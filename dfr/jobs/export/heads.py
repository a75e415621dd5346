"""A store's faces as textured meshes and frontal views, and each subject's mean lifted face."""

import zlib
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from dfr import locations
from dfr.datasets.spreadsheets import csv_bytes
from dfr.errors import DfrError
from dfr.execution.choice import Execution
from dfr.execution.pool import task_size
from dfr.geometry.filling import Fill, filled
from dfr.geometry.rendering import normals
from dfr.jobs.export.faces import (
    MANIFEST,
    MEANS,
    Kind,
    begin_export,
    check_room,
    checked_size,
    export_faces,
    png,
)
from dfr.jobs.store_pipeline import pipeline_of
from dfr.jobs.stored_faces import StoredFace, report_unread, stored_faces
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.views import FaceView
from dfr.progress import progress
from dfr.status import ImageError
from dfr.store.derived import register
from dfr.store.lock import writer_lock
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.store.staging import Staged, Staging, staging_in

_METRES = 0.01  # glTF's unit, per centimetre
_TASK_FACES, _SECONDS_PER_FACE = 100, 0.005


def glb(view: FaceView, fill: Fill) -> bytes:
    """Binary glTF: y is up, and the face looks along z."""
    from trimesh import Trimesh
    from trimesh.visual import TextureVisuals
    from trimesh.visual.material import PBRMaterial

    rows, columns = view.vertices.shape[:2]
    uv = np.dstack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows))).reshape(-1, 2)
    picture = Image.fromarray(view.filled(fill))
    picture.encoderinfo = {"compress_type": zlib.Z_RLE}  # several times quicker, and as small
    skin = PBRMaterial(
        baseColorTexture=picture,
        metallicFactor=0,
        roughnessFactor=1,
        doubleSided=True,
    )
    vertices = _METRES * view.vertices.reshape(-1, 3)
    mesh = Trimesh(
        vertices,
        view.triangles,
        vertex_normals=normals(view.vertices).reshape(-1, 3),
        visual=TextureVisuals(uv, skin),
        process=False,
    )
    return bytes(mesh.export(file_type="glb", include_normals=True))  # type: ignore[arg-type]


def _mesh(extractor: Extractor, face: StoredFace, size: int, fill: Fill = "interpolate") -> list[bytes]:
    return [glb(face.view(extractor, size), fill)]


def _frontal(extractor: Extractor, face: StoredFace, size: int, fill: Fill = "interpolate") -> list[bytes]:
    return [png(face.view(extractor, size).frontal(size, fill))]


export_mesh = partial(export_faces, Kind({"mesh": ".glb"}, _mesh, 256, fills=True))
export_frontal = partial(export_faces, Kind({"frontal": ".png"}, _frontal, 256, fills=True))


def export_mean_faces(
    store: Any,
    out: str,
    *,
    size: int = 200,
    where: str | None = None,
    limit: int | None = None,
    pipeline: Any = None,
    model: str | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """Each subject's lifted textures, averaged by visibility (Dou et al., Figure 4), into a new folder."""
    opened, size = Store.of(store), checked_size(size)
    selection = Selection.of_photos(opened, where, limit).announced()
    table = opened.table(["subject", "face_size"], selection.rows)
    subjects = table.subject[(table.subject != "") & table.face_size.notna()].sort_values(kind="stable")
    if subjects.empty or not opened.attrs["sources"]:
        raise DfrError(
            f"{opened.url} has no located face with a subject{f' where {where}' if where else ''}."
        )
    loaded, subject_of = pipeline_of(opened, pipeline, model, for_drawing=True), subjects.to_dict()

    def draw_alone(sample: list[StoredFace]) -> list[list[bytes]]:
        means = map(partial(_mean_face, size, Extractor(loaded)), ([face] for face in sample))
        return [[data] for data, used in means if used]

    check_room(opened, np.sort(subjects.drop_duplicates().index), out, draw_alone)
    rows = {f"{own[0]:07}.png": own.tolist() for own in subjects.groupby(subjects).groups.values()}
    begin_export(out, {"dfr_kind": "export", "store": opened.url, "format": MEANS, "rows": rows})
    register(opened, "faces", out)
    faces = (face for (face,) in stored_faces(opened, subjects.index.to_numpy(), 1))
    people = (list(own) for _, own in groupby(faces, lambda face: subject_of[face.row]))
    needs, lines = [source["root"] for source in opened.attrs["sources"]], []
    with (
        writer_lock(out),
        staging_in(out) as staging,
        Execution.of(workers, scheduler).pool(seconds=len(subjects) * _SECONDS_PER_FACE, needs=needs) as pool,
        progress(len(subjects), "averaging") as bar,
    ):
        opened.check_unchanged()
        together = task_size(subjects.nunique(), pool, _TASK_FACES * subjects.nunique() // len(subjects))
        tasks = iter(lambda: list(islice(people, together)), [])
        for task, means in pool.map(
            partial(_mean_faces, size, staging), tasks, setup=partial(Extractor, loaded)
        ):
            for own, (staged, used) in zip(task, means, strict=True):
                if used:
                    lines.append((subject_of[own[0].row], used, f"{own[0].row:07}.png"))
                    staging.commit(staged, locations.join(out, lines[-1][2]))
                bar.update(len(own))
        manifest = pd.DataFrame(sorted(lines), columns=["subject", "images", "mean_face"])
        locations.write_bytes(locations.join(out, MANIFEST), csv_bytes(manifest), private=False)
    report_unread(len(subjects) - sum(used for _, used, _ in lines), len(subjects))
    selection.write_note(out)
    return [locations.join(out, name) for name in (MANIFEST, *manifest.mean_face)]


def _mean_faces(
    size: int, staging: Staging, extractor: Extractor, people: list[list[StoredFace]]
) -> list[tuple[Staged, int]]:
    means = (_mean_face(size, extractor, faces) for faces in people)
    return [(staging.put(picture), used) for picture, used in means]


def _mean_face(size: int, extractor: Extractor, faces: list[StoredFace]) -> tuple[bytes, int]:
    """The picture, and how many photos went into it."""
    total, weight, used = np.zeros((size, size, 3), np.float32), np.zeros((size, size, 1), np.float32), 0
    for face in faces:
        try:
            view = face.view(extractor, size)
        except OSError, ImageError:
            continue
        trust = view.visibility[..., None] ** 2
        total, weight, used = total + trust * view.texture, weight + trust, used + 1
    mean = np.rint(total / weight.clip(1e-9)).astype(np.uint8)
    return png(filled(mean, weight[..., 0] > 0, "interpolate", exact=False)), used
