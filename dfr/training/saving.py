"""A fitted pipeline as a folder, which `load_pipeline` reads."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import tomli_w

from dfr import locations
from dfr.pipeline.loading import TRAINED_ON, Pipeline
from dfr.pipeline.reading import FILE_IN_FOLDER
from dfr.pipeline.stages.neural import HUB
from dfr.weights import Weights, save_weights

# What loading derives from a descriptor's network or code, each time.
_FETCHED = (".descriptor.onnx", ".descriptor.witness", ".descriptor.digest")


def having_seen(
    pipeline: Pipeline, dataset: str, part: str, labels: bool, folds: Iterable[int] = ()
) -> Pipeline:
    """The pipeline with one more entry in `trained_on`."""
    entry = {"dataset": dataset, "part": part, "labels": labels, "folds": sorted(set(map(int, folds)))}
    seen = [*json.loads(str(pipeline.learned.get(TRAINED_ON, "[]"))), entry]
    return replace(pipeline, learned=pipeline.learned | {TRAINED_ON: np.array(json.dumps(seen))})


def own_arrays(pipeline: Pipeline) -> Weights:
    return {name: array for name, array in pipeline.learned.items() if not name.endswith(_FETCHED)}


def save_pipeline(pipeline: Pipeline, folder: Path) -> None:
    """The shape model and the networks are copied too, so that a later dfr's do not change its scores."""
    contents = {
        "arrays": own_arrays(pipeline),
        "shape": pipeline.shape_weights,
        "alignment": pipeline.alignment_weights,
        "information": pipeline.information_weights,
    }
    settings = pipeline.settings
    settings["files"] = {name: f"{name}.npz" for name in contents if contents[name]}
    for name, file in settings["files"].items():
        save_weights(folder / file, contents[name])
    origin = pipeline.origin["pipeline"]
    for part in settings["parts"].values():
        if not (model := part["descriptor"].get("model", HUB)).startswith(HUB):
            beside = Path(origin).parent if isinstance(origin, str) else Path()
            part["descriptor"]["model"] = str((beside / model).resolve())
    locations.write_bytes(str(folder / FILE_IN_FOLDER), tomli_w.dumps(settings).encode(), private=False)
