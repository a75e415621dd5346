"""What dfr 0.3.0 and earlier stored differently, put right as a store is read.

Every correction is computed from the store alone, and changes nothing when it is applied twice. The next
writer saves them, and may be killed while it does.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfr.store import schema

# A store without this attribute is from 0.3.0 or earlier.
CONVENTIONS = {"conventions": 2}
_SAME_ANGLE = 0.01  # degrees

Stored = Callable[[str], np.ndarray]  # a variable's values in some rows, as they lie on the disk
Correction = Callable[[Stored], np.ndarray]


def corrections(attrs: dict[str, Any], documents: dict[str, Any]) -> dict[str, Correction]:
    """How to compute each variable that is outdated or absent. Adds the absent ones to `documents`."""
    if CONVENTIONS.items() <= attrs.items():
        return {}
    found: dict[str, Correction] = {"yaw": _camera_yaw}
    # A sidecar's field without a name was written outside any array's folder, and cannot be read.
    documents.pop("", None)
    if "arrays" in attrs and documents.get("signature_embedding", {}).get("data_type") == "float32":
        found["signature_embedding"] = _scaled_vectors
    layouts = {attrs["layout"], *(source["layout"] for source in attrs["sources"])}
    if "multi-pie" in layouts and {"camera", "label_yaw"} <= documents.keys():
        found["label_yaw"] = _multi_pie_yaw
    # A source's own column `quality` gives way to dfr's, as it does in a new store.
    for name in [name for name in documents if name.lower() == "quality"]:
        if documents[name]["attributes"]["role"] == schema.Role.LABEL.value:
            renamed = schema.label_names([*(other for other in documents if other != name), name])[name]
            found[renamed] = partial(_copy_of, name)
            documents[renamed] = documents.pop(name)
    if "quality" not in documents:
        documents["quality"] = schema.FIXED["quality"].document(documents["status"]["shape"][0])
        found["quality"] = _unknown
    return found


def _copy_of(name: str, stored: Stored) -> np.ndarray:
    return stored(name)


def _unknown(stored: Stored) -> np.ndarray:
    return np.full(len(stored("status")), np.nan, np.float32)


def _scaled_vectors(stored: Stored) -> np.ndarray:
    return schema.in_safe_range(stored("signature_embedding"))


def _camera_yaw(stored: Stored) -> np.ndarray:
    """The yaw was stretched beyond that of the camera, whose pitch and roll were reported as they were."""
    from dfr.geometry.camera import poses_of

    yaw, pitch, roll = poses_of(stored("camera_parameters")).T
    # The papers' pipelines store a camera of their own, which did not give the reported angles.
    gave_angles = np.maximum(abs(pitch - stored("pitch")), abs(roll - stored("roll"))) < _SAME_ANGLE
    return np.where(gave_angles, yaw, stored("yaw")).astype(np.float32)


def _multi_pie_yaw(stored: Stored) -> np.ndarray:
    """The cameras' angles had the wrong sign. An angle that a manifest supplied is left alone."""
    from dfr.datasets.layouts import MULTI_PIE_YAWS

    right = np.array([MULTI_PIE_YAWS.get(camera, np.nan) for camera in stored("camera")], float)
    labelled = stored("label_yaw")
    return np.where(labelled == -right, right, labelled)
