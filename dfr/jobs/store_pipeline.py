"""The pipeline that made a store, loaded again."""

from typing import Any

from dfr.errors import DfrError
from dfr.jobs.match.plan import describe_method
from dfr.pipeline.loading import Pipeline, load_again, load_pipeline
from dfr.store.reading import Store

_EARLIER_ALIGNMENT = ("0.1.0", "0.2.0", "0.3.0")  # releases with the same shape model, but other signatures


def pipeline_of(
    store: Store, pipeline: Any = None, model: Any = None, *, for_drawing: bool = False
) -> Pipeline:
    """Code that the store names runs only if the caller names it too.

    To draw stored faces, the shape model that they were fitted with is enough.
    """
    origin = store.attrs["pipeline"]["origin"]
    if not origin:
        raise DfrError(
            f"{store.url} holds imported vectors, which dfr cannot compute for a photo. "
            "Import the photo's vector too, and use `dfr match`."
        )
    if pipeline is not None:
        flip = None if isinstance(pipeline, Pipeline) else origin.get("flip")
        loaded = load_pipeline(pipeline, model=model, flip=flip)
    else:
        loaded = load_again(origin, model=model)
    if loaded.fingerprint == store.attrs["fingerprint"]:
        return loaded
    if (version := store.attrs["dfr_version"]) not in _EARLIER_ALIGNMENT:
        raise DfrError(
            f"{store.url} ({describe_method(store)}) was not made by {loaded.name} as it is now. "
            "Give the one that made it with --pipeline, or recompute the store with `dfr extract --upgrade`."
        )
    if for_drawing and loaded.spec.files.shape == store.attrs["pipeline"]["settings"]["files"]["shape"]:
        return loaded
    raise DfrError(
        f"{store.url} was made by dfr {version}, which aligned faces differently. "
        "Recompute it from its photos with `dfr extract --out STORE --upgrade`. "
        "Until then, `match`, `evaluate` and `export` work on it as it is."
    )
