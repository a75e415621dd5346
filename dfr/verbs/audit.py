"""`dfr.audit`."""

from dfr import locations
from dfr.curation.audit import Audit
from dfr.curation.folder import claim_against, claim_folder, save_audit
from dfr.errors import UsageError
from dfr.execution.choice import Execution
from dfr.jobs.match.job import match_stores
from dfr.jobs.match.plan import check_comparable
from dfr.store.lock import writer_lock
from dfr.store.matches import RUN_MATCHES, Result
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection

NEIGHBOURS = 20


def audit(
    store: StoreLike,
    *,
    out: locations.Location,
    against: StoreLike | None = None,
    where: str | None = None,
    limit: int | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    shared: bool = False,
) -> Audit:
    """List copies, wrong labels, strangers, unusable faces and split people, and propose decisions.

    With `against`, such as the store of a test set, it also lists the photos and people that both hold.
    Edit `decisions.csv` in `out`, by hand or in the dashboard, and give it to `dfr.export`. Neither the
    store nor the photos change. Calling it again resumes, and keeps your edits.

    >>> findings = dfr.audit(run, out="audit")
    >>> len(findings.people), len(findings.label_errors)
    (6, 0)
    """
    opened, url, execution = Store.of(store), locations.absolute(out), Execution.of(workers, scheduler)
    chosen = Selection.of_photos(opened, where, limit)
    other = None if against is None else Store.of(against)
    if other:
        check_comparable(opened, other)
        if (other.url, other.state) == (opened.url, opened.state):
            raise UsageError("A store shares everything with itself. Audit it against another.")
    with writer_lock(url):
        claim_folder(url, opened, shared=shared)
        result = locations.join(url, RUN_MATCHES)
        match_stores(opened, chosen, result, NEIGHBOURS, execution, shared=shared)
        if other:
            across, gallery = claim_against(url, other), (other, Selection.of_photos(other))
            match_stores(opened, chosen, across, NEIGHBOURS, execution, gallery=gallery, shared=shared)
        return save_audit(url, opened, Result(result), execution, other)
