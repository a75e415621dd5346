"""`dfr.export`."""

import inspect
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Unpack

from dfr import locations
from dfr.errors import UsageError
from dfr.keywords import ExportOptions

if TYPE_CHECKING:
    from dfr.store.reading import StoreLike

# Each is `function(store, out, **options)` and returns what it wrote. It is imported when it is used.
KINDS = {
    "table": "dfr.evaluation.exports:export_table",
    "scores": "dfr.evaluation.exports:export_scores",
    "manifest": "dfr.curation.manifest:export_manifest",
    "crops": "dfr.curation.training_set:export_crops",
    "textures": "dfr.jobs.export.faces:export_textures",
    "mesh": "dfr.jobs.export.heads:export_mesh",
    "frontal": "dfr.jobs.export.heads:export_frontal",
    "mean-faces": "dfr.jobs.export.heads:export_mean_faces",
}


def export(
    kind: str, store: "StoreLike", out: locations.Location, **options: Unpack[ExportOptions]
) -> list[str]:
    """Write part of a store or a run for other programs, and return the paths written.

    "table" and "scores" are CSV or Parquet by the suffix of `out`. Scores take a `protocol`, and the
    `format` "bob" or "pyeer". A "manifest" takes an audit's `decisions`.
    "crops" and "textures" fill a folder, at a `size` in pixels. So do "mesh" (glTF) and "frontal", which
    take a `fill`, and "mean-faces", with one picture per subject. Every kind takes `where` and `limit`.

    "crops" are for training. Their `format` is "folders", with one for each person, "webdataset" or
    "recordio". They take `decisions`, `balance="pose"`, and a `split` of the people, such as (80, 10, 10).

    >>> import pandas as pd
    >>> (table,) = dfr.export("table", run, "frontal.csv", where="label_yaw == 0")
    >>> len(pd.read_csv(table))
    6
    >>> manifest, *crops = dfr.export("crops", run, "crops", split=(2, 1))
    >>> pd.read_csv(manifest).groupby("split")["subject"].nunique().to_dict()
    {'test': 2, 'train': 4}
    """
    from dfr.evaluation.exports import register_export  # slow to import, and `dfr --help` does without

    if kind not in KINDS:
        raise UsageError(f"Cannot export {kind!r}. Choose from: {', '.join(KINDS)}.")
    function = resolve_name(KINDS[kind])
    try:
        inspect.signature(function).bind(store, out, **options)
    except TypeError as error:
        raise UsageError(f"The export of {kind} {error}.") from None
    url = locations.absolute(out)
    written = function(store, url, **options)
    register_export(store, url)
    return written
