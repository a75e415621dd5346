"""A pipeline: its settings and every array that it needs, ready to be sent to workers."""

import hashlib
import json
import logging
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dfr.errors import DfrError, UsageError
from dfr.faces.downloads import load_networks
from dfr.geometry.shape_model import ShapeModel
from dfr.matching.scoring import Calibration, Part, Scoring
from dfr.pipeline.networks import with_network_ready
from dfr.pipeline.reading import (
    FILE_IN_FOLDER,
    find_pipeline,
    merged,
    pipeline_names,
    read_settings,
    resolve_settings,
    validate,
)
from dfr.pipeline.spec import Files, PipelineSpec
from dfr.pipeline.stages.external import External
from dfr.pipeline.stages.neural import DEVICES, HUB, MODULE, Onnx, model_name
from dfr.weights import SHIPPED, Weights, expand, read_stored

TRAINED_ON = "trained_on"  # JSON, in any file of arrays
_SAME_NETWORK = 0.35  # between reference embeddings; unrelated networks lie 1.4 apart
_REFIT = "Fit it with `dfr fit SOURCE --pipeline PIPELINE --out DIR`, then use --pipeline DIR."
_EARLIER_FIT = (
    "The pipeline %r was fitted by dfr 0.3.0 or earlier. Faces are now aligned differently, so its threshold "
    "is not used. Set a new one with `dfr fit SOURCE --pipeline %s --threshold-only --out DIR`."
)


@dataclass(frozen=True)
class Pipeline:
    """Arrays are kept as stored. Those of `learned` are named `<stage's prefix>.<array>`."""

    name: str
    spec: PipelineSpec = field(repr=False)
    origin: dict[str, Any] = field(repr=False)
    networks: dict[str, bytes] = field(repr=False)
    shape_weights: Weights = field(repr=False)
    alignment_weights: Weights = field(repr=False)
    information_weights: Weights = field(repr=False)
    learned: Weights = field(repr=False)
    estimate: Weights = field(repr=False, default_factory=dict)  # stands in for a calibration on photos

    def stored(self, prefix: str) -> Weights:
        start = f"{prefix}."
        return {
            name.removeprefix(start): array for name, array in self.learned.items() if name.startswith(start)
        }

    def arrays(self, prefix: str) -> Weights:
        return expand(self.stored(prefix))

    def shape_model(self) -> ShapeModel:
        return ShapeModel.from_weights(expand(self.shape_weights))

    @property
    def unfitted(self) -> list[str]:
        """The stages that still lack their learned arrays."""
        return [prefix for prefix, stage in self.spec.stages() if stage.learned and not self.stored(prefix)]

    @property
    def settings(self) -> dict[str, Any]:
        return self.spec.model_dump(mode="json", exclude_none=True)

    @property
    def trained_on(self) -> list[dict[str, Any]]:
        files = (self.alignment_weights, self.learned)
        return [entry for arrays in files for entry in json.loads(str(arrays.get(TRAINED_ON, "[]")))]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a score. Names, paths and defaults left unsaid do not count."""
        # A network rounds differently on each processor, so its bytes stand for a reference embedding.
        return self._digest(lambda name: not name.endswith(".witness"))

    @cached_property
    def scoring(self) -> Scoring:
        """A network under test reports its own cosines, so an estimate moves its thresholds and no score."""
        normalised = self.normalised_scoring
        return normalised.model_copy(update={"calibration": None}) if self.is_estimated else normalised

    @cached_property
    def normalised_scoring(self) -> Scoring:
        """With the tables that normalise scores by pose, whether they were measured or estimated."""
        parts = tuple(map(self._part, self.spec.parts))
        decision = self.stored("decision") if self._is_calibrated else self.estimate
        if not decision:
            return Scoring(parts=parts)
        tables = {name: decision[name].tolist() for name in Calibration.model_fields if name in decision}
        return Scoring(
            parts=parts,
            calibration=Calibration(**tables) if tables else None,
            threshold=float(decision["threshold"]),
            false_match_rate=self.spec.decision.false_match_rate,
        )

    @property
    def is_estimated(self) -> bool:
        """Whether the threshold comes from rendered faces."""
        return bool(self.estimate) and not self._is_calibrated

    def calibration_key(self) -> Weights:
        """What ties a threshold to the very pipeline that it was calibrated on."""
        digest = self._digest(
            lambda name: not name.startswith("decision.") and not name.endswith((".witness", ".onnx"))
        )
        references = [
            array for name, array in sorted(self.learned.items()) if name.endswith("descriptor.witness")
        ]
        return {
            "digest": np.array(digest),
            "witnesses": np.concatenate([np.zeros(0, np.float32), *references]),
        }

    @cached_property
    def _is_calibrated(self) -> bool:
        decision, key = self.stored("decision"), self.calibration_key()
        return (
            decision.get("digest") == key["digest"]
            and decision["witnesses"].shape == key["witnesses"].shape
            and bool(np.linalg.norm(decision["witnesses"] - key["witnesses"]) < _SAME_NETWORK)
        )

    def _digest(self, counts: Callable[[str], bool]) -> str:
        settings = self.spec.model_dump(mode="json", exclude={"description", "files"}, exclude_defaults=True)
        for name, part in self.spec.parts.items():
            settings["parts"][name]["descriptor"] = part.descriptor.fingerprinted()
        versions = {prefix: stage.version for prefix, stage in self.spec.stages()}
        digest = hashlib.sha256(json.dumps([settings, versions], sort_keys=True).encode())
        information = self.information_weights if self.spec.uses_information else {}
        for arrays in (self.shape_weights, self.alignment_weights, information, self.learned):
            for name in filter(counts, sorted(arrays.keys() - {TRAINED_ON})):
                digest.update(name.encode() + arrays[name].tobytes())
        return digest.hexdigest()[:32]

    def with_stage(self, prefix: str, arrays: Weights) -> "Pipeline":
        """A copy in which one stage has other arrays."""
        kept = {name: array for name, array in self.learned.items() if not name.startswith(f"{prefix}.")}
        return replace(self, learned=kept | {f"{prefix}.{name}": array for name, array in arrays.items()})

    def _part(self, name: str) -> Part:
        part = self.spec.parts[name]
        patches = part.descriptor.layout.patches
        length = part.descriptor.length(self.spec.image.shape, self.arrays(f"{name}.descriptor"))
        if part.projection.learned:
            fitted = self.learned[f"{name}.projection.matrix"].shape
            if fitted != (patches, getattr(part.projection, "components", None) or fitted[1], length):
                raise DfrError(f"The projection of {name!r} was fitted for other settings. {_REFIT}")
            length = fitted[1]
        return Part(
            name=name,
            patches=patches,
            length=length,
            dtype=part.dtype,
            metric=part.metric,
            weighting=getattr(part.occlusion, "weighting", "both"),
            prior=part.prior,
            share=part.share,
        )


def load_pipeline(
    pipeline: str | Path | Mapping[str, Any] | Pipeline | None = None,
    *,
    model: Any = None,
    flip: bool | None = None,
    device: str | None = None,
    allow_code: bool = True,
    allow_torch: bool = True,
    allow_unfitted: bool = False,
) -> Pipeline:
    """Load a shipped name, a file, a folder from `dfr fit`, or a mapping like a file's content.

    The default is `default`, or `arcface` with a `model`: a file, an hf:// address or a PyTorch module.
    Without `allow_code`, a pipeline that names Python code is refused before any is imported, and without
    `allow_torch`, so is a PyTorch file.
    """
    if isinstance(model, str | os.PathLike) and not str(model).startswith((HUB, MODULE)):
        model = str(Path(model).expanduser().resolve())
    asked = {"model": model, "flip": flip or None, "device": None if device == "cpu" else device}
    asked = {key: value for key, value in asked.items() if value is not None}
    if isinstance(pipeline, Pipeline):
        if asked:
            raise UsageError(f"This pipeline is already loaded. Give `{next(iter(asked))}` to load_pipeline.")
        return pipeline
    if pipeline is None:
        pipeline = "default" if model is None else "arcface"
    name, folder, settings, source = read_pipeline(pipeline)
    spec = validate(settings, source if isinstance(source, str) else "The pipeline")
    if asked:
        spec = _with_network_options(spec, settings, asked)
    if _is_from_earlier_fit(spec.files):
        # Its copy of the alignment network understates pitch, and takes some objects for faces.
        own_files = spec.files.model_copy(update={"alignment": Files().alignment})
        spec = spec.model_copy(update={"files": own_files})
        if not allow_unfitted:
            logging.getLogger("dfr").warning(_EARLIER_FIT, name, Path(spec.files.shape).parent)
    learned = _read_learned(spec)
    for prefix, stage in spec.stages():
        if isinstance(stage, External) and not allow_code:
            raise DfrError(
                f"The pipeline {name!r} runs Python code. Name it with --pipeline if you trust it."
            )
        if isinstance(stage, External):
            learned |= {f"{prefix}.{key}": array for key, array in stage.fetch(folder).items()}
        elif isinstance(stage, Onnx):
            spec, arrays = with_network_ready(spec, prefix.partition(".")[0], folder, allow_torch)
            learned |= {f"{prefix}.{key}": array for key, array in arrays.items()}
    alignment = _read_arrays(spec.files.alignment if spec.alignment.method == "profile" else None)
    if spec.alignment.refine:
        alignment = _read_arrays(spec.files.marks) | alignment
    origin: dict[str, Any] = {"pipeline": source if isinstance(source, str) else spec.model_dump(mode="json")}
    origin |= {"model": model_name(model)} | ({"flip": True} if flip else {})
    shape, information = _read_arrays(spec.files.shape), _read_arrays(spec.files.information)
    loaded = Pipeline(name, spec, origin, load_networks(), shape, alignment, information, learned)
    if "grid_mean" not in loaded.shape_weights:
        raise UsageError(f"files.shape = {spec.files.shape!r} holds no shape model.")
    if not allow_unfitted:
        if loaded.unfitted:
            raise DfrError(
                f"The pipeline {name!r} has not learned {', '.join(loaded.unfitted)} yet. {_REFIT}"
            )
        # Arrays that do not suit the settings fail here too, before any work.
        if loaded.scoring.threshold is None and spec.is_plain_network:
            from dfr.pipeline.strangers import estimated_decision

            return replace(loaded, estimate=estimated_decision(loaded))
    return loaded


def load_again(origin: Mapping[str, Any], *, model: Any = None, **options: Any) -> Pipeline:
    """The pipeline that a store records, perhaps with its `model` from another place.

    No code runs that only the store names. The `options` are `flip` and `device`.
    """
    named = {key: value for key, value in (options | {"model": model}).items() if value is not None}
    return load_pipeline(**{**origin, **named}, allow_code=False, allow_torch=model is not None)


def read_pipeline(pipeline: str | Path | Mapping[str, Any]) -> tuple[str, Path, dict[str, Any], Any]:
    """Its name, its folder, its settings, and what a store records to find it again. Nothing is loaded."""
    if isinstance(pipeline, Mapping):
        return "custom", Path(), resolve_settings(pipeline, Path()), pipeline
    path = find_pipeline(pipeline)
    name = path.parent.name if path.name == FILE_IN_FOLDER else path.stem
    is_shipped = name in pipeline_names() and path == find_pipeline(name)
    return name, path.parent, read_settings(path), name if is_shipped else str(path)


def _with_network_options(
    spec: PipelineSpec, settings: dict[str, Any], asked: dict[str, Any]
) -> PipelineSpec:
    neural = [name for name, part in spec.parts.items() if isinstance(part.descriptor, Onnx)]
    if len(neural) != 1:
        raise UsageError(
            f"--{next(iter(asked))} goes with a pipeline that runs one network, such as sface or arcface."
        )
    if not re.fullmatch(DEVICES, asked.get("device", "cpu")):
        raise UsageError(f"The device is cpu, cuda or one such as cuda:1, not {asked['device']!r}.")
    return validate(merged(settings, {"parts": {neural[0]: {"descriptor": asked}}}), "The pipeline")


def _is_from_earlier_fit(files: Files) -> bool:
    """`dfr fit` copies its models into the folder, and up to 0.3.0 there was none for quality."""
    shape = Path(files.shape)
    is_fitted = shape.is_absolute() and files.arrays == str(shape.with_name("arrays.npz"))
    return is_fitted and files.information == Files().information


def _read_learned(spec: PipelineSpec) -> Weights:
    own, base = _read_arrays(spec.files.arrays), _read_arrays(spec.files.base)
    starts = tuple(f"{prefix}." for prefix, _ in spec.stages())
    lacking = tuple(start for start in starts if not any(name.startswith(start) for name in own))
    arrays = {name: array for name, array in base.items() if name.startswith(lacking)} | own
    outdated = tuple(f"{prefix}." for prefix in spec.files.outdated)
    return {name: array for name, array in arrays.items() if not name.startswith(outdated)}


def _read_arrays(file: str | None) -> Weights:
    if file is None:
        return {}
    try:
        return read_stored(SHIPPED / file)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise DfrError(f"The arrays {file!r}, named under [files], cannot be read: {error}") from None
