"""`dfr.forget`."""

import logging
import os
import shlex
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

import numpy as np

from dfr import locations
from dfr.curation.folder import erase_in_audit, erase_in_overlap, stored_findings
from dfr.datasets import photos
from dfr.datasets.tables import one_spelling
from dfr.erasure import rows as store_rows
from dfr.erasure.listings import erase_in_faces, erase_in_table
from dfr.erasure.look_alikes import LookAlike, find_look_alikes
from dfr.erasure.outputs import Outputs, find_outputs, mentions_any, summary_of
from dfr.erasure.request import Wanted, in_every_store, resolve
from dfr.erasure.saved_dataset import erase_in_saved_dataset
from dfr.errors import DfrError, UsageError
from dfr.evaluation import saved
from dfr.locations import Location
from dfr.status import Status
from dfr.store import matches
from dfr.store.derived import Output, TableKind
from dfr.store.identity import telling_paths
from dfr.store.lock import Lock, writer_lock
from dfr.store.output import DamagedStoreError, runs_in
from dfr.store.reading import SavedDataset, Store
from dfr.store.writing import Writer
from dfr.verbs.evaluate import refresh_reports
from dfr.words import count, printable

log = logging.getLogger("dfr")

_OUT_OF_REACH = (
    "the photos themselves, and manifests that list them",
    "exports that you have moved or copied, and backups",
    "other runs of these photos, and outputs that were moved (name them with --also)",
    "models fitted on these photos",
    "earlier versions of objects on S3, and snapshots of a disk",
)
_SHOWN = 10


@dataclass(repr=False)
class Erasure:
    """`paths` are the erased images, of which `copies` were not asked for.

    Those are the same photo as one that was, or another store files them under an erased name.
    New photos of `people` are kept out. `look_alikes` stay in the store but may show them, and `command`
    erases those. `renamed` stay too, and lose their path, which held an erased name. `mentions` are
    other labels that still hold it.
    """

    dry_run: bool
    rows: list[int]
    paths: list[str]
    copies: list[str]
    outputs: list[str] = field(default_factory=list)
    out_of_reach: list[str] = field(default_factory=list)
    people: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)
    look_alikes: list[LookAlike] = field(default_factory=list)
    command: str = ""

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"look_alikes": [alike._asdict() for alike in self.look_alikes]}

    def __repr__(self) -> str:
        copies, most = set(self.copies), None if self.dry_run else _SHOWN
        why = "  (the same photo, or filed under the name in another store)"
        images = [path + why * (path in copies) for path in self.paths]
        lines = [f"{'Would erase' if self.dry_run else 'Erased'} {count(len(images), 'image')}:"]
        lines += _indented(images, most)
        sections = {
            "from:": (self.outputs, None),
            "New photos of these people are kept out:": (self.people, most),
            "These images of others keep their signature but lose their path, which names the person. "
            "Move the files, and extract again:": (self.renamed, most),
            "The name remains in these labels. If it means this person, edit the source and extract again:": (
                self.mentions,
                None,
            ),
            "dfr cannot reach:": (self.out_of_reach, None),
            "These images stay, and may show the same person. Look at them:": (
                [f"{alike.path}  ({alike.reason})" for alike in self.look_alikes],
                None,
            ),
            "To erase them too:": ([self.command] * bool(self.command), None),
        }
        for title, (entries, limit) in sections.items():
            lines += [title, *_indented(entries, limit)] if entries else []
        return "\n".join(map(printable, lines))


def _indented(entries: list[str], most: int | None) -> list[str]:
    shown = entries[:most]
    return [f"  {entry}" for entry in shown + ["..."] * (len(shown) < len(entries))]


def forget(
    store: Location,
    *,
    subject: str | Iterable[str] = (),
    path: Location | Iterable[Location] = (),
    where: str | None = None,
    also: Location | Iterable[Location] = (),
    dry_run: bool = False,
) -> Erasure:
    """Erase people, or single images, from a store and from all that dfr has made of it.

    Rows are blanked in place. Later extractions pass over the same files, their renamed copies, and
    any new photo of an erased subject. `also` names other runs and stores to erase them from, and outputs
    that dfr does not know of. If anything that it lists cannot be cleaned, it raises.

    >>> dfr.forget(run, subject="synthetic-002").rows
    [5, 6, 7, 8, 9]
    >>> dfr.info(run).facts["subjects"]
    5
    """
    subjects = [one_spelling(photos.escape(name)) for name in _listed(subject)]
    paths = [photos.escape(name) for name in _listed(path)]
    if not (subjects or paths or where) or "" in (*subjects, *paths):
        raise UsageError("Say what to forget: a subject, an image's path, or a condition.")
    if not isinstance(store, str | os.PathLike):
        raise UsageError("forget changes the whole store, so give its path, and say what to forget.")
    first_run, *_ = runs_in(locations.absolute(store)) or [os.fspath(store)]
    url, named = Store.of(first_run, salvage=True).url, list(map(locations.absolute, _listed(also)))
    with ExitStack() as held:
        locks = {url: held.enter_context(writer_lock(url))}
        reached = find_outputs(Store.of(url, salvage=True), named)
        for other in reached[1:]:
            locks[other.store.url] = held.enter_context(writer_lock(other.store.url))
            other.store = Store.of(other.store.url, salvage=True)
        first = resolve(reached[0].store, subjects, paths, where, partial(_is_named_in, reached))
        wanted = in_every_store(first, [other.store for other in reached[1:]])
        traces = list(map(store_rows.find_traces, wanted))
        names = [*first.people, *(path for each in wanted for path in each.store.read("path", each.rows))]
        for outputs in reached:
            outputs.unclaimed = [output for output in outputs.unclaimed if mentions_any(output, names)]
        erasure = _describe(dry_run, wanted, traces, reached)
        if not dry_run:
            failures = []
            # The first store goes last. While it holds the rows, the same command finds them again.
            for each, trace, outputs in reversed(list(zip(wanted, traces, reached, strict=True))):
                failures += _erase(each, trace, outputs, locks[each.store.url], where, names)
            if failures:
                # The look-alikes cannot be found again.
                alike = f"\nSome images may show the same person. This erases them:\n  {erasure.command}"
                raise DfrError(
                    f"The erasure is unfinished.\n{''.join(failures)}Run the same command again to finish it."
                    + alike * bool(erasure.command)
                )
    return erasure


def _listed(values: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _is_named_in(reached: list[Outputs], name: str) -> bool:
    """Someone who was pruned or relabelled has no row left, but older outputs still name them."""
    return any(
        name in each.store.read("subject")
        or name in store_rows.former_subjects(each.store)
        or any(mentions_any(output, [name]) for output in each.made + each.unclaimed)
        for each in reached
    )


def _describe(
    dry_run: bool, wanted: list[Wanted], traces: list[store_rows.Traces], reached: list[Outputs]
) -> Erasure:
    first, store = wanted[0], wanted[0].store
    erasure = Erasure(
        dry_run,
        first.rows.tolist(),
        telling_paths(store, first.rows).tolist(),
        telling_paths(store, np.setdiff1d(first.rows, first.asked)).tolist(),
        out_of_reach=list(_OUT_OF_REACH),
        people=first.people,
    )
    for each, trace, outputs in zip(wanted, traces, reached, strict=True):
        cleaned = [
            output for output in outputs.made + outputs.unclaimed if output.kind not in ("store", "export")
        ]
        erasure.outputs += [each.store.url, *filter(locations.exists, map(_shown, cleaned))]
        erasure.renamed += each.store.read(
            "path", trace.misfiled[each.store.status[trace.misfiled] == Status.OK]
        ).tolist()
        noted = dict.fromkeys([*outputs.of_kind("export"), *outputs.others])
        erasure.out_of_reach += [url for url in noted if url not in {output.url for output in cleaned}]
        erasure.mentions += store_rows.other_mentions(each, trace)
    for listed in (erasure.outputs, erasure.out_of_reach, erasure.renamed, erasure.mentions):
        listed[:] = dict.fromkeys(listed)
    try:
        erasure.look_alikes = find_look_alikes(first, reached[0].of_kind("audit"))
    except DamagedStoreError:
        erasure.out_of_reach.append("look-alikes, since the store's signatures are damaged")
    if erasure.look_alikes:
        flags = (word for alike in erasure.look_alikes for word in ("--path", alike.location))
        others = (word for each in reached[1:] for word in ("--also", each.store.url))
        erasure.command = shlex.join(["dfr", "forget", store.url, *flags, *others])
    return erasure


def _shown(output: Output) -> str:
    file = {"report": saved.REPORT_HTML, "comparison": saved.COMPARISON_JSON}.get(output.kind)
    return locations.join(output.url, file) if file else output.url


def _erase(
    wanted: Wanted,
    traces: store_rows.Traces,
    outputs: Outputs,
    lock: Lock,
    where: str | None,
    names: list[str],
) -> list[str]:
    """One output that cannot be cleaned does not spare the others. Returns what went wrong."""
    url, state_before = wanted.store.url, wanted.store.state
    if isinstance(wanted.store, SavedDataset):
        erase_in_saved_dataset(wanted, traces, where)
    else:
        store_rows.erase(Writer(url, lock), wanted, traces, where)
    store, failures = Store.of(url), []
    # Every erased row, so that the same command finishes one that was interrupted.
    erased = np.flatnonzero(store.status == Status.ERASED)
    # Listed again, for what was written since: any later writer finds the store changed.
    later = find_outputs(store, [])[0].made
    for output in sorted({*outputs.made, *later, *outputs.unclaimed}):
        try:
            if output.kind == "matches":
                matches.erase_rows(output.url, url, erased, state_before=state_before)
            elif output.kind == "audit":
                erase_in_audit(output.url, store, wanted.people, names, state_before)
                if not stored_findings(output.url):
                    log.warning(
                        "%s was stale, so its lists were deleted. `dfr audit` makes them again.", output.url
                    )
            elif output.kind == "overlap":
                erase_in_overlap(output.url, store, state_before)
            elif output.kind == "faces":
                erase_in_faces(output.url, store, wanted.people)
            elif output.kind in get_args(TableKind):
                erase_in_table(output.kind, output.url, store, wanted.people)
            elif output.kind in ("report", "comparison") and not locations.exists(summary_of(output)):
                saved.remove_files(output.url, (summary_of(output).rpartition("/")[2],))
            elif output.kind == "comparison":
                saved.remove_files(output.url, saved.COMPARISON_FILES)
            elif output.kind == "report" and output in outputs.unclaimed:
                saved.remove_files(output.url)
            elif output.kind == "report":
                refresh_reports(output.url, url, names)
        except (DfrError, OSError) as error:
            failures.append(f"{_shown(output)} may still hold what was erased: {error}\n")
    return failures
