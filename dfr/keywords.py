"""The types of the arguments that several verbs share, and of their `**options`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Union

from dfr.locations import Location

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dfr.evaluation.fusion import Rule
    from dfr.evaluation.options import AccuracyRule, Pose
    from dfr.execution.choice import Execution
    from dfr.pipeline.loading import Pipeline

# A shipped name, a file, a folder from `dfr.fit`, a mapping like a file's content, or a loaded pipeline.
PipelineLike = Union[str, Path, Mapping[str, Any], "Pipeline"]
# A network's file, its hf:// address, or a PyTorch module.
ModelLike = str | Path | Callable[..., Any]


class _Cluster(TypedDict, total=False):
    workers: "int | Execution | None"
    scheduler: str | None


class ExtractionOptions(TypedDict, total=False):
    """The options of `dfr.extract`, which describes them, and of `dfr.run` and `dfr.demo`."""

    pattern: str | None
    where: str | None
    limit: int | None
    aligned: bool | None
    flip: bool
    device: str | None
    upgrade: bool
    prune: bool
    retry_failed: bool
    add_source: bool
    restore_forgotten: bool
    shared: bool


class RunKeywords(ExtractionOptions, _Cluster, total=False):
    """Every keyword of `dfr.run` but `pipeline`, for its overloads."""

    model: ModelLike | None
    protocol: Location | None
    top_k: int
    fresh: bool


class SweepKeywords(ExtractionOptions, _Cluster, total=False):
    """Every keyword of `dfr.sweep` but `pipeline`, for its overloads."""

    model: ModelLike | None
    yaws: "ArrayLike | None"
    pitches: "ArrayLike | None"
    sizes: "ArrayLike | None"
    fmr: float | None
    max_frr: float | None
    fresh: bool


class EvaluationOptions(TypedDict, total=False):
    """How `dfr.evaluate` groups and judges the scores."""

    pose: "Pose"
    yaw_edges: "ArrayLike"
    pitch_edges: "ArrayLike"
    absolute_yaw: bool
    fmr: float
    fpir: float
    threshold: float | None
    one_threshold: bool
    by: str | Sequence[str]
    metric: str | None
    max_frr: float
    accuracy_rule: "AccuracyRule"


class EvaluateKeywords(EvaluationOptions, _Cluster, total=False):
    """Every keyword of `dfr.evaluate`, for its overloads."""

    out: Location | None
    fusion: "Rule | None"
    where: str | None
    limit: int | None
    fresh: bool


class ExportOptions(_Cluster, total=False):
    """The options of `dfr.export`. Each kind takes some of them."""

    where: str | None
    limit: int | None
    format: str | None
    overwrite: bool
    protocol: Location | None
    fresh: bool
    decisions: Location | None
    split: Sequence[float] | None
    balance: str | None
    size: int
    fill: str
    pipeline: PipelineLike | None
    model: str | None
