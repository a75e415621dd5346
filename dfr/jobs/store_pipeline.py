"""The pipeline that made a store, loaded again."""

from typing import Any

from dfr.errors import DfrError
from dfr.jobs.match.plan import describe_method
from dfr.pipeline.loading import Pipeline, load_again, load_pipeline
from dfr.store.reading import Store


def pipeline_of(store: Store, pipeline: Any = None, model: Any = None) -> Pipeline:
    """Code that the store names runs only if the caller names it too."""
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
    if loaded.fingerprint != store.attrs["fingerprint"]:
        raise DfrError(
            f"{store.url} ({describe_method(store)}) was not made by {loaded.name} as it is now. "
            "Give the one that made it with --pipeline, or recompute the store with `dfr extract --upgrade`."
        )
    return loaded
