"""`dfr.audit`."""

from typing import Any

from dfr import locations
from dfr.curation.audit import Audit
from dfr.curation.folder import claim_folder, save_audit
from dfr.store.lock import writer_lock
from dfr.store.matches import RUN_MATCHES, Result
from dfr.store.reading import Store
from dfr.verbs.match import write_matches

NEIGHBOURS = 20


def audit(
    store: Any,
    *,
    out: locations.Location,
    where: str | None = None,
    limit: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    shared: bool = False,
) -> Audit:
    """List duplicates, probable label errors and people filed under two names, and propose decisions.

    Edit `decisions.csv` in `out`, and give it to `dfr.export("manifest", ...)`. Neither the store nor
    the photos change. Calling it again resumes, and keeps your edits.
    """
    opened, url = Store.of(store), locations.absolute(out)
    with writer_lock(url):
        claim_folder(url, opened, shared=shared)
        result = locations.join(url, RUN_MATCHES)
        write_matches(
            opened,
            out=result,
            top_k=NEIGHBOURS,
            where=where,
            limit=limit,
            workers=workers,
            scheduler=scheduler,
            shared=shared,
        )
        return save_audit(url, opened, Result(result))
