"""`dfr.audit`."""

from dfr import locations
from dfr.curation.audit import Audit
from dfr.curation.folder import claim_folder, save_audit
from dfr.execution.choice import Execution
from dfr.jobs.match.job import match_stores
from dfr.store.lock import writer_lock
from dfr.store.matches import RUN_MATCHES, Result
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection

NEIGHBOURS = 20


def audit(
    store: StoreLike,
    *,
    out: locations.Location,
    where: str | None = None,
    limit: int | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    shared: bool = False,
) -> Audit:
    """List duplicates, probable label errors and people filed under two names, and propose decisions.

    Edit `decisions.csv` in `out`, and give it to `dfr.export("manifest", ...)`. Neither the store nor
    the photos change. Calling it again resumes, and keeps your edits.

    >>> findings = dfr.audit(run, out="audit")
    >>> len(findings.people), len(findings.label_errors)
    (6, 0)
    """
    opened, url, execution = Store.of(store), locations.absolute(out), Execution.of(workers, scheduler)
    with writer_lock(url):
        claim_folder(url, opened, shared=shared)
        result = locations.join(url, RUN_MATCHES)
        selection = Selection.of_photos(opened, where, limit)
        match_stores(opened, selection, result, NEIGHBOURS, execution, shared=shared)
        return save_audit(url, opened, Result(result), execution)
