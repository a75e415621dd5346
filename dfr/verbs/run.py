"""`dfr.run`."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import dfr
from dfr import locations
from dfr.datasets.where import mentions
from dfr.jobs.pool import import_while_waiting
from dfr.locations import Location
from dfr.store import schema
from dfr.store.output import claim_empty_folder, contents, kind_of
from dfr.store.reading import Store
from dfr.verbs.extract import update_store
from dfr.verbs.match import write_matches

if TYPE_CHECKING:
    from dfr.evaluation.result import Evaluation

_RESULTS = schema.FIXED.keys() - {"path", "subject"}


def run(
    source: Location | Sequence[Location],
    out: Location,
    *,
    protocol: Location | None = None,
    top_k: int = 10,
    fresh: bool = False,
    **options: Any,
) -> "Evaluation":
    """Extract, match and evaluate, into `signatures.zarr`, `matches.zarr` and the report in `out`.

    Calling it again resumes. The `options` are those of `dfr.extract`. A `where` that names an
    estimate, such as `yaw`, selects for the matches and the report only. The protocol and options
    of the run's earlier report stay, unless `fresh`; its condition and limit do not.
    """
    folder = locations.absolute(out)
    store = locations.join(folder, schema.RUN_STORE)
    is_new = not locations.exists(folder)
    names = contents(folder)
    just_begun = names and all(name.startswith(schema.RUN_STORE) for name in names)
    if kind_of(store) != schema.SIGNATURES and not just_begun:
        claim_empty_folder(folder, shared=options.get("shared", False))
    try:
        return run_in(folder, source, protocol=protocol, top_k=top_k, fresh=fresh, **options)
    finally:
        if is_new and not contents(folder):
            locations.remove(folder)


def run_in(
    folder: str,
    source: Any,
    *,
    protocol: Location | None = None,
    top_k: int = 10,
    fresh: bool = False,
    **options: Any,
) -> "Evaluation":
    """`run`, in a folder that has been claimed."""
    common: dict[str, Any] = {name: options.get(name) for name in ("where", "limit", "workers", "scheduler")}
    if protocol is not None:
        from dfr.evaluation.request import check_protocol

        check_protocol(str(protocol))
    if common["where"] is not None and mentions(common["where"], _RESULTS):
        options["where"] = None
    import_while_waiting("dfr.verbs.evaluate", "dfr.plot.report", "zarr")
    store = update_store(source, locations.join(folder, schema.RUN_STORE), **options)
    logging.getLogger("dfr").info("%s\n", dfr.info(store).outcome())
    matches = locations.join(folder, "matches.zarr")
    histograms, shared = _wants_histograms(store, protocol, fresh), options.get("shared", False)
    write_matches(store, out=matches, top_k=top_k, histograms=histograms, shared=shared, **common)
    return dfr.evaluate(
        folder, protocol, out=folder, fresh=fresh, **common | {"where": common["where"] or ""}
    )


def _wants_histograms(store: str, protocol: Location | None, fresh: bool) -> bool:
    if protocol is None and not fresh:
        from dfr.evaluation.request import Request

        protocol = Request.remembered_by(Store(store)).protocol
    return str(protocol).lower() == "all-pairs"
