"""An audit's folder: the lists of findings, the decisions, and the top-k result that they came from."""

import hashlib
import io
import json
import logging
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.audit import LISTS, Audit, audit_store, empty_list
from dfr.curation.decisions import FILE, propose, without_erased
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

RUN_AUDIT = "audit"
RECORD = "audit.json"
DECISIONS, NEW_PROPOSALS = FILE, "decisions.new.csv"
_TEXT = ("path", "other_path", "subject", "suggestion", "new_subject", "change", "cause")


def claim_folder(url: str, store: Store, *, shared: bool) -> None:
    register(store, "audit", url)
    if _record(url) is None:
        claim_empty_folder(url, shared=shared)
        _write_record(url, state="", proposed="")


def save_audit(url: str, store: Store, matches: Result, execution: Execution = UNSPECIFIED) -> Audit:
    """Write the findings and the proposals. Decisions that the curator has edited are never replaced."""
    audit, table = audit_store(store, matches, execution)
    for name in LISTS:
        _write(url, f"{name}.csv", csv_bytes(getattr(audit, name)))
    proposals = csv_bytes(propose(audit, table))
    if _is_edited(url):
        _write(url, NEW_PROPOSALS, proposals)
        logging.getLogger("dfr").info(
            f"{url}/{DECISIONS} has your edits, so the proposals are in {NEW_PROPOSALS}."
        )
    else:
        _write(url, DECISIONS, proposals)
        locations.remove(locations.join(url, NEW_PROPOSALS))
    _write_record(url, state=store.state, proposed=hashlib.sha256(proposals).hexdigest(), notes=audit.notes)
    return audit


def open_audit(location: locations.Location) -> Audit:
    """Read the findings in an audit's folder, or in the folder `audit` of a run. Stale ones raise.

    >>> _ = dfr.audit(run, out="audit")
    >>> len(dfr.open_audit("audit").people)
    6
    """
    url = locations.absolute(location)
    if _record(url) is None and _record(locations.join(url, RUN_AUDIT)):
        url = locations.join(url, RUN_AUDIT)
    if not (_record(url) or {}).get("state"):
        raise DfrError(f"{url} holds no finished audit. Make one with `dfr audit`.")
    result = Result(locations.join(url, RUN_MATCHES))
    store, of_result = (
        result.store_url("probe"),
        result.attrs["probe"]["state"] == (_record(url) or {})["state"],
    )
    if store and not (of_result and is_true_of(result, "probe", Store.of(store))):
        raise DfrError(f"{url} is stale: {store} has changed since. Run `dfr audit` again.")
    lists = {name: empty_list(name) for name in LISTS} | stored_findings(url)
    return Audit(**lists, notes=tuple((_record(url) or {}).get("notes", ())))


def is_audit(url: str) -> bool:
    return _record(url) is not None


def stored_findings(url: str) -> dict[str, pd.DataFrame]:
    """The lists that the folder holds, even if they are stale."""
    return {name: _read_list(url, name) for name in LISTS if locations.exists(f"{url}/{name}.csv")}


def erase_in_audit(
    url: str, store: Store, people: Collection[str], paths: Collection[str], state_before: str
) -> None:
    """Take what the store has erased out of its audit, and out of the curator's decisions."""
    rows, result = np.flatnonzero(store.status == Status.ERASED), locations.join(url, RUN_MATCHES)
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
        erase_rows(result, store.url, rows, state_before=state_before)
        matches = Result(result) if kind_of(result) == MATCHES else None
        if matches and matches.finished and is_current(matches, "probe", store):
            save_audit(url, store, matches)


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
    return table.astype({flag: bool for flag in ("keep", "clear") if flag in table})


def _record(url: str) -> dict[str, Any] | None:
    try:
        record = json.loads(locations.read_bytes(locations.join(url, RECORD)))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and record.get("dfr_kind") == "audit" else None


def _write_record(url: str, **fields: object) -> None:
    _write(url, RECORD, json.dumps({"dfr_kind": "audit", "format_version": 1, **fields}).encode())


def _write(url: str, name: str, data: bytes) -> None:
    locations.write_bytes(locations.join(url, name), data, private=False)
