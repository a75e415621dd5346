"""The runs that this server shows. They are fixed at its start: no URL can name another folder."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

import dfr
from dfr import plot
from dfr.errors import DfrError
from dfr.verbs.explore import Explorer

_WATCH_SECONDS = 2
_explorers: dict[str, Explorer] = {}


def open_runs(folders: Sequence[str], **method: Any) -> None:
    """Each folder is a run, a store, or a folder of runs."""
    found = []
    for folder in folders:
        inside = sorted(Path(folder).glob("*/signatures.zarr"))
        is_run = Path(folder, "signatures.zarr").exists() or not inside
        found += [dfr.explore(run, **method) for run in ([folder] if is_run else inside)]
    distinct = len({run.name for run in found}) == len(found)
    _explorers.clear()
    _explorers.update({run.name if distinct else run.folder: run for run in found})


def names() -> list[str]:
    return list(_explorers)


def current(name: str) -> Explorer:
    """The run as it is now, so that progress shows and erased people vanish. It joins those `shown`."""
    if name not in _explorers:
        raise DfrError(f"This link is for the run {name!r}, which this dashboard does not show.")
    version = _explorers[name].version()
    run = _explorers[name] = _explorers[name].refreshed()
    shown().setdefault(run, version)
    return run


def watched(run: Explorer) -> Explorer:
    """Another store that a page draws from. An erasure there redraws the page too."""
    shown().setdefault(run, run.version())
    return run


def shown() -> dict[Explorer, Any]:
    """The runs that this visitor's page was drawn from, and the version of each at the time."""
    return st.session_state.setdefault("shown", {})


def redraw_if_changed() -> None:
    """Whatever redraws a part of a page calls this first, since it still holds what the page once read."""
    if any(run.version() != version for run, version in shown().items()):
        st.rerun()


watch = st.fragment(redraw_if_changed, run_every=_WATCH_SECONDS)


def warm_up() -> None:
    """Read what the first run's pages need before anyone waits for one."""
    run = next(iter(_explorers.values()))
    steps: list[Callable[[], object]] = [
        lambda: plot.poses(run.poses()),
        lambda: plot.failures(run.poses()).to_json(),
        lambda: run.face(0).pictures(),
        lambda: run.face(0).mesh().to_json(),
        lambda: run.matrix(size=2),
        run.order,
        lambda: run.order("pose"),
    ]
    if run.report():
        steps.append(lambda: run.evaluation().prepare())
    for step in steps:
        with contextlib.suppress(DfrError):  # the page that needs it says what is wrong
            step()
