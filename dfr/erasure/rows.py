"""Erasure within one store: the person's rows, and their name on the rows that stay."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.datasets.photos import file_of
from dfr.erasure.request import Wanted
from dfr.status import Status
from dfr.store.damage import repair
from dfr.store.forgotten import FORMER_SUBJECT, Forgotten, naming, path_keys
from dfr.store.identity import endings
from dfr.store.labels import as_text
from dfr.store.reading import Store
from dfr.store.schema import TEXT, Role
from dfr.store.writing import Writer
from dfr.words import count

NAMELESS_PATH = "(name erased)"


class Traces(NamedTuple):
    """Rows that stay, but were once filed under an erased name."""

    relabelled: np.ndarray  # their `subject_before` is the name
    misfiled: np.ndarray  # their path holds the name


def find_traces(wanted: Wanted) -> Traces:
    store, people = wanted.store, wanted.people
    stays = store.status != Status.ERASED
    stays[wanted.rows] = False
    relabelled = stays & np.isin(former_subjects(store), people)
    paths = pd.Series(store.read("path"))
    named = naming(paths, people)
    # A folder that bears the name is the person's only if they fill most of it: `1` may also be a camera.
    misfiled = named & relabelled
    theirs = pd.Series(~stays | relabelled)[named]
    for name in people if named.any() else ():
        folders = ("/" + paths[named]).str.partition(f"/{name}/")
        inside = folders[1] != ""
        share = theirs[inside].groupby(folders[0][inside]).transform("mean")
        misfiled[share.index[share >= 0.5]] = True
    return Traces(np.flatnonzero(relabelled), np.flatnonzero(misfiled & stays))


def former_subjects(store: Store) -> np.ndarray:
    return (
        as_text(store.read(FORMER_SUBJECT)) if FORMER_SUBJECT in store.documents else np.full(store.size, "")
    )


def other_mentions(wanted: Wanted, traces: Traces) -> list[str]:
    """Cells of other people's rows that hold the name as a word. Only the user knows whom they mean."""
    store = wanted.store
    words = [name for name in wanted.people if not name.isdecimal()]
    others = ~naming(pd.Series(store.read("subject")), words)
    others[wanted.rows] = False
    found = []
    for name in store.columns if words else ():
        if store.role(name) is Role.LABEL and store.documents[name]["data_type"] == TEXT:
            cleared = {"path": traces.misfiled, FORMER_SUBJECT: traces.relabelled}.get(name, wanted.rows)
            rows = np.setdiff1d(np.flatnonzero(others & naming(pd.Series(store.read(name)), words)), cleared)
            if len(rows):
                example = store.read("path", rows[:1])[0]
                found.append(f"the {name} of {count(len(rows), 'other image')}, such as {example}")
    return found


def kept_out(store: Store, wanted: Wanted, traces: Traces, where: str | None) -> Forgotten:
    """The store's record of whom to keep out, with this erasure added."""
    forgotten = Forgotten(store)
    forgotten.add("subject", wanted.people)
    forgotten.add_rows(store, wanted.rows)
    misfiled = path_keys(*(store.read(name, traces.misfiled) for name in ("source_index", "path")))
    forgotten.add("path", [*misfiled, *map(file_of, misfiled)])
    forgotten.add("ending", endings(store.read("path", np.union1d(wanted.rows, traces.misfiled))))
    forgotten.add("content", wanted.hashes)
    forgotten.add("condition", [where or ""])
    return forgotten


def erase(writer: Writer, wanted: Wanted, traces: Traces, where: str | None) -> None:
    """What keeps the rows out is saved first, so that nothing can come back if this is interrupted."""
    forgotten = kept_out(writer, wanted, traces, where)
    repair(writer)
    forgotten.save(writer)
    if len(traces.relabelled) or len(traces.misfiled):
        with writer.rewriting():
            writer.put("path", traces.misfiled, [f"{NAMELESS_PATH}/{row}" for row in traces.misfiled])
            if len(rows := traces.relabelled):
                writer.put(FORMER_SUBJECT, rows, writer.blank(FORMER_SUBJECT, len(rows)))
    # Without a path or a signature, nothing would be left of the others.
    writer.erase(np.union1d(wanted.rows, traces.misfiled[writer.status[traces.misfiled] != Status.OK]))
    writer.finish()
