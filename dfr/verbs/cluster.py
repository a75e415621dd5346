"""`dfr.cluster`."""

import pandas as pd

from dfr import locations
from dfr.curation.clusters import cluster_manifest, cluster_store, neighbour_lists
from dfr.evaluation.exports import check_table_output, write_table
from dfr.execution.choice import Execution
from dfr.store.derived import deriving
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection


def cluster(
    store: StoreLike,
    *,
    out: locations.Location,
    where: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Group faces by person, with no threshold to set, and write the manifest `out` as CSV or Parquet.

    Returns that manifest, indexed by the store's row. `subject` is the group, from `person-001` for the
    largest, and is empty for a face that fits no other well enough. Labels that the store has play no part.

    It works from each face's 10 nearest neighbours. If `dfr.run`, `dfr.match` or `dfr.audit` has not found
    them yet, it does so, into `NAME.matches.zarr` beside `out`; calling it again resumes that.

    >>> people = dfr.cluster(run, out="people.csv")
    >>> people["subject"].value_counts().tolist()
    [5, 5, 5, 5, 5, 5]
    """
    opened, url, execution = Store.of(store), locations.absolute(out), Execution.of(workers, scheduler)
    check_table_output(url, overwrite)
    selection = Selection.of_photos(opened, where, limit)
    names = cluster_store(opened, neighbour_lists(opened, selection, url, execution), execution.workers)
    table = cluster_manifest(opened, names, opened.in_order(selection.rows), locations.parent(url))
    with deriving([opened], "clusters", url, [url]):
        write_table(table, url, overwrite=overwrite)
        selection.write_note(url)
    return table
