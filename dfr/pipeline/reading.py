"""Find and read pipeline files, and explain their mistakes."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from dfr.errors import UsageError
from dfr.pipeline.spec import PipelineSpec
from dfr.toml_text import parse_toml

SHIPPED_PIPELINES = Path(str(files("dfr_pipelines")))
FILE_IN_FOLDER = "pipeline.toml"


def pipeline_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED_PIPELINES.glob("*.toml"))


def find_pipeline(name: str | Path, folder: Path = Path()) -> Path:
    """The file of a shipped name, of a path, or of a folder that `dfr fit` wrote."""
    if isinstance(name, str) and name in pipeline_names():
        return SHIPPED_PIPELINES / f"{name}.toml"
    path = folder / Path(name).expanduser()
    path = path / FILE_IN_FOLDER if path.is_dir() else path
    if path.is_file():
        return path.resolve()
    if str(name).lower() in pipeline_names():
        return find_pipeline(str(name).lower())
    raise UsageError(
        f"There is no pipeline {str(name)!r}. Give a .toml file, or one of: {', '.join(pipeline_names())}."
    )


def read_settings(path: Path, chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path in chain:
        raise UsageError(f"{path} extends itself.")
    try:
        settings = parse_toml(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from None
    return resolve_settings(settings, path.parent, (*chain, path))


def resolve_settings(
    settings: Mapping[str, Any], folder: Path, chain: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """The settings laid over those that they extend, with the files that lie in `folder` made absolute."""
    own = dict(settings)
    if isinstance(named := own.get("files"), Mapping):
        own["files"] = {key: _beside(folder, file) for key, file in named.items()}
    for name, part in _parts(own).items():
        if isinstance(stage := part.get("descriptor"), Mapping) and "model" in stage:
            own = merged(own, {"parts": {name: {"descriptor": {"model": _beside(folder, stage["model"])}}}})
    if (parent := own.pop("extends", None)) is None:
        return own
    base = read_settings(find_pipeline(str(parent), folder), chain)
    result = merged(base, own)
    if not isinstance(result.get("files"), Mapping):
        return result
    inherits = "arrays" not in own.get("files", {})
    outdated = [*result["files"].get("outdated", ()), *_changed_stages(base, result)] if inherits else []
    return merged(result, {"files": {"outdated": outdated}})


def _parts(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The parts that are tables. Validation reports the others."""
    parts = settings.get("parts")
    return (
        {name: part for name, part in parts.items() if isinstance(part, Mapping)}
        if isinstance(parts, Mapping)
        else {}
    )


def _changed_stages(base: Mapping[str, Any], result: Mapping[str, Any]) -> Iterator[str]:
    for name, old in _parts(base).items():
        new = _parts(result).get(name, {})
        if new.get("descriptor") != old.get("descriptor"):
            yield f"{name}.descriptor"
        if any(new.get(role) != old.get(role) for role in ("descriptor", "projection")):
            yield f"{name}.projection"


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; one that names another `method` replaces the old table."""
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        if (
            isinstance(value, Mapping)
            and isinstance(old, Mapping)
            and value.get("method") in (None, old.get("method"))
        ):
            value = merged(old, value)
        result[key] = value
    return result


def validate(settings: Mapping[str, Any], source: str) -> PipelineSpec:
    if isinstance(image := settings.get("image"), Mapping):
        settings = {**settings, "image": {"method": "lifted", **image}}
    try:
        spec = PipelineSpec.model_validate(settings)
    except ValidationError as error:
        raise UsageError("\n".join(f"{source}: {_explain(mistake)}" for mistake in error.errors())) from None
    for name, part in spec.parts.items():
        blocks, shape = getattr(part.descriptor, "blocks", (1, 1)), spec.image.shape
        if blocks[0] > shape[0] or blocks[1] > shape[1]:
            raise UsageError(
                f"{source}: parts.{name}.descriptor.blocks = {list(blocks)} exceeds the size {list(shape)}."
            )
    return spec


def _beside(folder: Path, file: Any) -> Any:
    return str((folder / file).resolve()) if isinstance(file, str) and (folder / file).is_file() else file


def _explain(mistake: Any) -> str:
    keys, choices = _walk(mistake["loc"])
    key, value, kind = ".".join(keys), mistake["input"], mistake["type"]
    if kind == "extra_forbidden":
        return f"{key} = {value!r} is not a setting. The choices there are: {', '.join(choices)}."
    if kind == "union_tag_invalid":
        methods = mistake["ctx"]["expected_tags"]
        return f"{key}.method = {value['method']!r} is unknown. The choices are: {methods}."
    if kind in ("missing", "union_tag_not_found"):
        return f"{key}{'' if kind == 'missing' else '.method'} is missing."
    return f"{key} = {value!r}: {mistake['msg']}."


def _walk(location: tuple[str | int, ...]) -> tuple[list[str], list[str]]:
    """The keys as the file has them, without the methods that pydantic inserts, and the last one's peers."""
    keys: list[str] = []
    choices: list[str] = []
    kind: Any = PipelineSpec
    for step in location:
        members = [member for member in get_args(kind) if hasattr(member, "model_fields")]
        if len(members) > 1:
            kind = next(m for m in members if step in get_args(m.model_fields["method"].annotation))
            continue
        keys.append(str(step))
        fields = getattr(kind, "model_fields", {})
        choices = list(fields)
        kind = fields[step].annotation if step in fields else next(iter(members), None)
    return keys, choices
