"""`dfr.forget`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dfr import locations
from dfr.curation.folder import erase_in_audit, is_audit_of
from dfr.datasets import photos
from dfr.datasets.tables import one_spelling
from dfr.datasets.where import select
from dfr.errors import DfrError, UsageError
from dfr.evaluation import saved
from dfr.locations import Location
from dfr.status import Status
from dfr.store import matches, schema
from dfr.store.damage import repair
from dfr.store.forgotten import Forgotten, path_keys
from dfr.store.identity import Names, endings
from dfr.store.lock import writer_lock
from dfr.store.output import contents, kind_of
from dfr.store.reading import Store
from dfr.store.writing import Writer
from dfr.verbs.evaluate import refresh_reports
from dfr.words import count, printable

_OUT_OF_REACH = (
    "the photos themselves, and manifests that list them",
    "exports, backups and other copies",
    "results, audits and reports elsewhere (name them with --also)",
    "models fitted on these photos",
    "earlier versions of objects on S3, and snapshots of a disk",
)
_SHOWN = 10


@dataclass(repr=False)
class Erasure:
    """`paths` are the erased images, of which `copies` were not asked for but are the same photo."""

    dry_run: bool
    rows: list[int]
    paths: list[str]
    copies: list[str]
    outputs: list[str] = field(default_factory=list)
    out_of_reach: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [f"{'Would erase' if self.dry_run else 'Erased'} {count(len(self.paths), 'image')}:"]
        shown = self.paths if self.dry_run else self.paths[:_SHOWN]
        copies = set(self.copies)
        lines += [f"  {path}{'  (the same photo)' if path in copies else ''}" for path in shown]
        lines += ["  ..."] * (len(shown) < len(self.paths))
        lines += ["from:", *(f"  {output}" for output in self.outputs)]
        lines += ["dfr cannot reach:", *(f"  {thing}" for thing in self.out_of_reach)]
        return "\n".join(map(printable, lines))


class _Outputs(NamedTuple):
    """What was made from a store. `others` lie in its run's folder, but are not dfr's to edit."""

    results: list[str]
    audits: list[str]
    reports: list[str]
    others: list[str]


def forget(
    store: Location,
    *,
    subject: str | Iterable[str] = (),
    path: Location | Iterable[Location] = (),
    where: str | None = None,
    also: Location | Iterable[Location] = (),
    dry_run: bool = False,
) -> Erasure:
    """Erase people, or single images, from a store and from the results and reports beside it.

    Rows are blanked in place. Later extractions pass over the same files, their renamed copies, and
    any new photo of an erased subject. `also` names match results, audits and reports elsewhere.
    """
    subjects = [one_spelling(photos.escape(name)) for name in _listed(subject)]
    paths = [photos.escape(name) for name in _listed(path)]
    if not (subjects or paths or where) or "" in (*subjects, *paths):
        raise UsageError("Say what to forget: a subject, an image's path, or a condition.")
    url = Store(store, salvage=True).url
    outputs = _outputs(url, [locations.absolute(place) for place in _listed(also)])
    with writer_lock(url) as lock:
        # A writer may finish what a killed one began, which a dry run must not.
        opened = Store(url) if dry_run else Writer(url, lock)
        asked = _asked_rows(opened, subjects, paths, where)
        rows, hashes = _with_copies(opened, asked)
        erasure = Erasure(
            dry_run,
            rows.tolist(),
            opened.read("path", rows).tolist(),
            opened.read("path", np.setdiff1d(rows, asked)).tolist(),
            [
                url,
                *outputs.results,
                *outputs.audits,
                *(f"{at}/{saved.REPORT_HTML}" for at in outputs.reports),
            ],
            [*_OUT_OF_REACH, *outputs.others],
        )
        if isinstance(opened, Writer):
            state_before = opened.state
            _erase(opened, rows, subjects, hashes)
            # Every erased row, so that the same command finishes one that was interrupted.
            erased = np.flatnonzero(opened.status == Status.ERASED)
            for result in outputs.results:
                matches.erase_rows(result, url, erased, state_before=state_before)
            for audit in outputs.audits:
                erase_in_audit(audit, Store(url), state_before=state_before)
            for folder in outputs.reports:
                refresh_reports(folder)
    return erasure


def _listed(values: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _outputs(url: str, also: list[str]) -> _Outputs:
    folder, store = locations.parent(url), Store(url, salvage=True)
    is_run = url == locations.join(folder, schema.RUN_STORE)
    beside = [locations.join(folder, name) for name in contents(folder)]
    places = [place for place in dict.fromkeys([*beside, *also]) if place != url]
    results = [place for place in places if _holds(_is_result_of, place, store)]
    audits = [place for place in places if _holds(is_audit_of, place, store)]
    reports = [place for place in [folder] * is_run + also if saved.REPORT_JSON in contents(place)]
    for place in set(also) - {*results, *audits, *reports}:
        raise DfrError(f"{place} is not a match result, an audit or a report of {url}.")
    own = {url, *results, *audits, *(locations.join(folder, name.partition("/")[0]) for name in saved.FILES)}
    return _Outputs(results, audits, reports, [place for place in beside if is_run and place not in own])


def _holds(test: Callable[[str, Store], bool], place: str, store: Store) -> bool:
    """A store may lie among other people's folders, which must not stop an erasure."""
    try:
        return test(place, store)
    except (OSError, DfrError):
        return False


def _is_result_of(place: str, store: Store) -> bool:
    is_result = kind_of(place) == matches.MATCHES
    return is_result and any(matches.Result(place).is_of(side, store) for side in matches.SIDES)


def _asked_rows(store: Store, subjects: list[str], paths: list[str], where: str | None) -> np.ndarray:
    """A name that fits nothing is an error, unless it was forgotten before."""
    forgotten = Forgotten(store)
    chosen = np.zeros(store.size, bool)
    stored_subjects = store.read("subject")
    for name in subjects:
        found = stored_subjects == name
        if not found.any() and not forgotten.has("subject", [name])[0]:
            alike = sorted(other for other in set(stored_subjects) if other.casefold() == name.casefold())
            hint = f" Did you mean {alike[0]!r}?" if alike else ""
            raise DfrError(f"{store.url} has no subject {name!r}. Nothing was erased.{hint}")
        chosen |= found
    names = Names(store, loose=False)
    for name in paths:
        spellings = name, locations.absolute_source(name)
        rows = names.faces_in(name, "Nothing was erased") or names.faces_in(spellings[1], "")
        if not rows and not any(map(names.was_erased, spellings)):
            raise DfrError(f"{store.url} has no image {name!r}. Nothing was erased.")
        chosen[rows] = True
    if where:
        found = np.isin(np.arange(store.size), select(store, where)) & (store.status != Status.ERASED)
        if not found.any() and not forgotten:
            raise DfrError(f"No image of {store.url} satisfies {where!r}. Nothing was erased.")
        chosen |= found
    return np.flatnonzero(chosen)


def _with_copies(store: Store, rows: np.ndarray) -> tuple[np.ndarray, set[str]]:
    """A copy under another name holds the same signature. Returns all rows, and their content hashes."""
    hashes = store.read("content_hash")
    photos_asked = rows[~np.isin(store.status[rows], (Status.EMPTY_FILE, Status.NOT_AN_IMAGE))]
    wanted = set(hashes[photos_asked]) - {""}
    return np.union1d(rows, np.flatnonzero([value in wanted for value in hashes])).astype(int), wanted


def _erase(writer: Writer, rows: np.ndarray, subjects: list[str], hashes: set[str]) -> None:
    forgotten = Forgotten(writer)
    forgotten.add("subject", subjects)
    forgotten.add("path", path_keys(writer.read("source_index", rows), writer.read("path", rows)))
    forgotten.add("ending", endings(writer.read("path", rows)))
    forgotten.add("content", hashes)
    repair(writer)
    forgotten.save(writer)
    writer.erase(rows)
    writer.finish()
