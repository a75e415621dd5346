"""Whether a match result is still true of its stores."""

from typing import Literal

from dfr import locations
from dfr.errors import DfrError
from dfr.store import schema
from dfr.store.matches import RUN_MATCHES, SIDES, Result
from dfr.store.reading import Store

Progress = Literal["absent", "unfinished", "stale", "done"]


def is_current(result: Result, side: str, store: Store) -> bool:
    """Whether one side of a result was computed from exactly what `store` holds."""
    return result.attrs[side]["state"] == store.state


def is_true_of(result: Result, side: str, store: Store) -> bool:
    """Whether it was computed from `store` as it is, or from a Dataset of that."""
    return (
        is_current(result, side, store)
        or result.attrs[side].get("dataset", {}).get("of_state") == store.state
    )


def store_of(result: Result, side: str) -> Store | None:
    """The store whose rows a side of a result numbers, or None if it is gone. Raises if it has changed."""
    if (url := result.store_url(side)) is None:
        return None
    if not is_true_of(result, side, store := Store.of(url)):
        raise DfrError(f"{result.url} is stale: {url} has changed since. Run `dfr match` again.")
    return store


def own_variables(result: Result, side: str) -> list[str]:
    """Those of dfr's variables in which the Dataset that was matched differed from its store."""
    return result.attrs[side].get("dataset", {}).get("own", [])


def matches_of_run(store: Store) -> tuple[Progress, Result | None]:
    """How far the matches of a store's run are, and the result if they are done."""
    folder, _, name = store.url.rpartition("/")
    try:
        result = Result(locations.join(folder, RUN_MATCHES)) if name == schema.RUN_STORE else None
    except DfrError:
        result = None
    if result is None or not result.finished:
        return "unfinished" if result else "absent", None
    return ("done", result) if all(is_current(result, side, store) for side in SIDES) else ("stale", None)
