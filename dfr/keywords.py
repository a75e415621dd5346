"""The types of the arguments that several verbs share, and of their `**options`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Union

if TYPE_CHECKING:
    from dfr.pipeline.loading import Pipeline

# A shipped name, a file, a folder from `dfr.fit`, a mapping like a file's content, or a loaded pipeline.
PipelineLike = Union[str, Path, Mapping[str, Any], "Pipeline"]
# A network's file, its hf:// address, or a PyTorch module.
ModelLike = str | Path | Callable[..., Any]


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
