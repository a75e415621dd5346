"""An audit's folder: the lists of findings, the decisions, and the top-k result that they came from."""

import hashlib
import io
import json
import logging
import re
import threading
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.audit import FLAGS, LISTS, SHARED, Audit, audit_store, empty_list
from dfr.curation.decisions import FILE, finding_of, propose, with_decision, with_proposals, without_erased
from dfr.datasets.spreadsheets import csv_bytes, restored
from dfr.errors import DfrError
from dfr.execution.choice import UNSPECIFIED, Execution
from dfr.status import Status
from dfr.store.derived import register
from dfr.store.lock import writer_lock
from dfr.store.matches import MATCHES, RUN_MATCHES, Result, erase_rows
from dfr.store.output import claim_empty_folder, kind_of
from dfr.store.reading import Store
from dfr.store.staleness import is_current, is_true_of
from dfr.words import count

RUN_AUDIT = "audit"
RECORD = "audit.json"
AGAINST = "against.zarr"  # the neighbours in another store
DECISIONS, NEW_PROPOSALS = FILE, "decisions.new.csv"
_TEXT = ("path", "other_path", "subject", "other_subject", "suggestion", "new_subject", "change", "cause")
# A dashboard's visitors wait for each other, where the writer's lock would refuse.
_deciding = threading.Lock()


def claim_folder(url: str, store: Store, *, shared: bool) -> None:
    register(store, "audit", url)
    if _record(url) is None:
        claim_empty_folder(url, shared=shared)
        _write_record(url, state="", proposed="")


def claim_against(url: str, other: Store) -> str:
    """Where the neighbours in `other` go. What an audit found against a third store is removed."""
    register(other, "overlap", url)
    if not is_audit_against(url, other):
        _remove_overlap(url)
    return locations.join(url, AGAINST)


def save_audit(
    url: str, store: Store, matches: Result, execution: Execution = UNSPECIFIED, other: Store | None = None
) -> Audit:
    """Write the findings and the proposals. An edited file of decisions takes only what is new."""
    against = (other, Result(locations.join(url, AGAINST))) if other else None
    audit, table = audit_store(store, matches, execution, against)
    for name in LISTS:
        if other or name not in SHARED:
            _write(url, f"{name}.csv", csv_bytes(getattr(audit, name)))
    if not other:
        _remove_overlap(url)
    lines = propose(audit, table)
    proposals, clear = csv_bytes(lines), lines[lines["decision"] != "keep"]
    offered = {reason: own["image"].tolist() for reason, own in clear.groupby(finding_of(clear["reason"]))}
    if _is_edited(url):
        _write(url, NEW_PROPOSALS, proposals)
        # 0.3.0 did not record what it had proposed, so none can be told to be new.
        before = (_record(url) or {}).get("offered", offered)
        is_old = np.zeros(len(clear), bool)
        for reason, rows in before.items():
            is_old |= ((finding_of(clear["reason"]) == reason) & clear["image"].isin(rows)).to_numpy()
            offered[reason] = sorted({*rows, *offered.get(reason, ())})
        logging.getLogger("dfr").info(
            f"{url}/{DECISIONS} keeps your edits{_add_proposals(url, store, clear[~is_old])}. "
            f"All the proposals are in {NEW_PROPOSALS}."
        )
    else:
        _write(url, DECISIONS, proposals)
        locations.remove(locations.join(url, NEW_PROPOSALS))
    _write_record(
        url,
        state=store.state,
        proposed=hashlib.sha256(proposals).hexdigest(),
        offered=offered,
        notes=audit.notes,
        against=other and other.state,
    )
    return audit


def _add_proposals(url: str, store: Store, new: pd.DataFrame) -> str:
    """Put new proposals into the curator's file, and say how that went."""
    if new.empty:
        return ""
    try:
        lines, taken = with_proposals(locations.join(url, DECISIONS), store, new)
    except DfrError:
        return f", but it cannot be read, so it lacks {count(len(new), 'new proposal')}"
    if taken:
        _write(url, DECISIONS, csv_bytes(lines))
    return f", and takes {taken:,} of {count(len(new), 'new proposal')}"


def save_decision(
    url: str, store: Store, rows: np.ndarray, decision: str, new_subject: str = "", reason: str = ""
) -> None:
    """Change some images' decision in the file as it is at this moment, so that other edits stay."""
    with _deciding, writer_lock(url):
        store.check_unchanged()  # or a line would bring back what was just erased
        lines = with_decision(locations.join(url, DECISIONS), store, rows, decision, new_subject, reason)
        _write(url, DECISIONS, csv_bytes(lines))


def open_audit(location: locations.Location) -> Audit:
    """Read the findings in an audit's folder, or in the folder `audit` of a run. Stale ones raise.

    >>> _ = dfr.audit(run, out="audit")
    >>> len(dfr.open_audit("audit").people)
    6
    """
    url = locations.absolute(location)
    if _record(url) is None and _record(locations.join(url, RUN_AUDIT)):
        url = locations.join(url, RUN_AUDIT)
    if not (record := _record(url) or {}).get("state"):
        raise DfrError(f"{url} holds no finished audit. Make one with `dfr audit`.")
    _check_fresh(url, RUN_MATCHES, "probe", record["state"])
    against = _check_fresh(url, AGAINST, "gallery", record["against"]) if record.get("against") else ""
    lists = {name: empty_list(name) for name in LISTS} | stored_findings(url)
    return Audit(**lists, notes=tuple(record.get("notes", ())), against=against)


def _check_fresh(url: str, name: str, side: str, state: str) -> str:
    """Returns the location of the store on this side of one of the audit's results."""
    result = Result(locations.join(url, name))
    store = result.store_url(side)
    if store and not (result.attrs[side]["state"] == state and is_true_of(result, side, Store.of(store))):
        raise DfrError(f"{url} is stale: {store} has changed since. Run `dfr audit` again.")
    return store or result.attrs[side]["url"]


def is_audit_against(url: str, other: Store) -> bool:
    result = locations.join(url, AGAINST)
    return is_audit(url) and kind_of(result) == MATCHES and Result(result).is_of("gallery", other)


def is_audit(url: str) -> bool:
    return _record(url) is not None


def stored_findings(url: str) -> dict[str, pd.DataFrame]:
    """The lists that the folder holds, even if they are stale."""
    return {name: _read_list(url, name) for name in LISTS if locations.exists(f"{url}/{name}.csv")}


def erase_in_audit(
    url: str, store: Store, people: Collection[str], paths: Collection[str], state_before: str
) -> None:
    """Take what the store has erased out of its audit, and out of the curator's decisions."""
    rows = np.flatnonzero(store.status == Status.ERASED)
    with writer_lock(url):
        if not _is_edited(url):
            locations.remove(locations.join(url, DECISIONS))
        _write_record(url, state="", proposed="")
        for name in locations.children(url):
            if name.endswith(locations.PARTIAL) or name in (
                NEW_PROPOSALS,
                *(f"{each}.csv" for each in LISTS),
            ):
                locations.remove(locations.join(url, name))
        if locations.exists(decisions := locations.join(url, DECISIONS)):
            try:
                kept = csv_bytes(without_erased(decisions, store, people))
            except DfrError:
                kept = _without_lines_naming(locations.read_bytes(decisions), [*people, *paths])
            _write(url, DECISIONS, kept)
        for name in (RUN_MATCHES, AGAINST):
            erase_rows(locations.join(url, name), store.url, rows, state_before=state_before)
        _save_again(url, store)


def erase_in_overlap(url: str, other: Store, state_before: str) -> None:
    """Take what `other` has erased out of an audit that was made against it."""
    with writer_lock(url):
        for name in locations.children(url):
            if name.startswith(SHARED):
                locations.remove(locations.join(url, name))
        _write_record(url, state="", proposed=(_record(url) or {})["proposed"])
        rows, result = np.flatnonzero(other.status == Status.ERASED), locations.join(url, AGAINST)
        erase_rows(result, other.url, rows, state_before=state_before)
        if own := Result(result).store_url("probe"):
            _save_again(url, Store.of(own))


def _save_again(url: str, store: Store) -> None:
    """From those of the audit's results that are still true of their stores."""

    def current(name: str) -> Result | None:
        result = Result(place) if kind_of(place := locations.join(url, name)) == MATCHES else None
        return result if result and result.finished and is_current(result, "probe", store) else None

    if matches := current(RUN_MATCHES):
        other = None
        if (across := current(AGAINST)) and (place := across.store_url("gallery")):
            other = theirs if is_current(across, "gallery", theirs := Store.of(place)) else None
        save_audit(url, store, matches, other=other)


def _remove_overlap(url: str) -> None:
    for name in (*(f"{each}.csv" for each in SHARED), AGAINST):
        locations.remove(locations.join(url, name))


def _without_lines_naming(data: bytes, names: list[str]) -> bytes:
    """For a file that cannot be read as a table, so its encoding is unknown. Other lines keep their bytes.

    A letter beyond ASCII stands for any such letter, and UTF-16's zeros may lie between letters.
    """

    def letter(mark: str) -> bytes:
        if mark.isascii():
            return rb"[/\\]" if mark == "/" else re.escape(mark.encode())
        wide = b"|".join(re.escape(mark.encode(order)) for order in ("utf-16-le", "utf-16-be"))
        return rb"(?:(?:[\x80-\xff?][\x40-\xff]{0,3})|" + wide + b")"

    spellings = (rb"\x00?".join(map(letter, name)) for name in names)
    named = re.compile(b"|".join(spellings) or rb"(?!)", re.IGNORECASE)
    lines = re.split(rb"(?<=\n\x00)|(?<=\n)(?!\x00)|(?<=\r)(?!\x00?\n)", data)
    return b"".join(line for line in lines if not named.search(line))


def _is_edited(url: str) -> bool:
    location = locations.join(url, DECISIONS)
    proposed = (_record(url) or {})["proposed"]
    return (
        locations.exists(location) and hashlib.sha256(locations.read_bytes(location)).hexdigest() != proposed
    )


def _read_list(url: str, name: str) -> pd.DataFrame:
    data = io.BytesIO(locations.read_bytes(locations.join(url, f"{name}.csv")))
    table = pd.read_csv(data, dtype=dict.fromkeys(_TEXT, str), keep_default_na=False, na_values=[""])
    table = table.assign(
        **{column: restored(table[column].fillna("")) for column in _TEXT if column in table}
    )
    if name == "duplicates":  # 0.3.0 did not compare pixels
        table = table.assign(clear=table.get("clear", True), change=table.get("change", ""))
    return table.astype({flag: bool for flag in FLAGS if flag in table})


def _record(url: str) -> dict[str, Any] | None:
    try:
        record = json.loads(locations.read_bytes(locations.join(url, RECORD)))
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    return record if isinstance(record, dict) and record.get("dfr_kind") == "audit" else None


def _write_record(url: str, **fields: object) -> None:
    """`offered`, the rows that were proposed for each reason, lasts until it is given again."""
    lasting = {name: value for name, value in (_record(url) or {}).items() if name == "offered"}
    _write(url, RECORD, json.dumps({"dfr_kind": "audit", "format_version": 1, **lasting, **fields}).encode())


def _write(url: str, name: str, data: bytes) -> None:
    locations.write_bytes(locations.join(url, name), data, private=False)
