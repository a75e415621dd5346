"""The curator's file of keep, drop and relabel decisions: proposing it, and reading it back."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.audit import Audit
from dfr.datasets.spreadsheets import restored
from dfr.datasets.tables import composed, one_spelling, read_table
from dfr.errors import DfrError, UsageError
from dfr.status import Status
from dfr.store.forgotten import Forgotten, naming
from dfr.store.identity import ABSENT, AMBIGUOUS, ERASED, Names
from dfr.store.reading import Store

FILE = "decisions.csv"
DECISIONS = ("keep", "drop", "relabel")
COLUMNS = ["path", "subject", "decision", "new_subject", "reason", "other_path", "image"]
REASONS = {
    "shared_photos": "a photo of the other set",
    "shared_people": "a person of the other set",
    "duplicates": "duplicate",
    "unusable": "unusable",
    "label_errors": "another person",
    "strangers": "a stranger",
    "same_people": "one person under two names",
}
_POSSIBLY = "possibly "


def copies_with_originals(duplicates: pd.DataFrame) -> pd.DataFrame:
    """The images that their group does not keep, with the `other_path` and `other_image` that it does."""
    originals = duplicates[duplicates["keep"]].set_index("group")[["path", "image"]].add_prefix("other_")
    return duplicates[~duplicates["keep"]].join(originals, on="group", how="inner")


def propose(audit: Audit, table: pd.DataFrame) -> pd.DataFrame:
    """One line for each image with a finding. A finding that is not clear is proposed as `keep`.

    No line names anything of another store, so an erasure there need not touch the curator's file.
    """

    def every_image(people: pd.DataFrame) -> pd.DataFrame:
        return table[["path", "subject", "image"]].merge(people.drop(columns=["path", "image"]), on="subject")

    photos, faces = (found.assign(other_path="") for found in (audit.shared_photos, audit.shared_people))
    faces = pd.concat([every_image(faces[faces["whole_person"]]), faces[~faces["whole_person"]]])

    def lines(found: pd.DataFrame, decision: str, reason: str | pd.Series) -> pd.DataFrame:
        found = found.assign(reason=reason, new_subject=found.get("suggestion", ""))
        return found.assign(
            decision=np.where(found["clear"], decision, "keep"),
            reason=found["reason"].where(found["clear"], _POSSIBLY + found["reason"].astype(str)),
        ).reindex(columns=COLUMNS, fill_value="")

    proposals = pd.concat(
        [
            lines(photos, "drop", REASONS["shared_photos"]),
            lines(faces, "drop", REASONS["shared_people"]),
            lines(copies_with_originals(audit.duplicates), "drop", REASONS["duplicates"]),
            lines(audit.unusable, "drop", f"{REASONS['unusable']}: " + audit.unusable["cause"].astype(str)),
            lines(audit.label_errors, "relabel", REASONS["label_errors"]),
            lines(audit.strangers, "drop", REASONS["strangers"]),
            lines(every_image(audit.same_people), "relabel", REASONS["same_people"]),
        ]
    )
    # Of an image's findings, a clear one counts.
    proposals = proposals.sort_values("decision", key=lambda own: own == "keep", kind="stable")
    return proposals.drop_duplicates("image", ignore_index=True)


def read_decisions(location: locations.Location, store: Store) -> pd.DataFrame:
    """`decision`, `new_subject` and `reason`, indexed by the store's row. Give the file, or its audit."""
    if locations.is_folder(location := locations.absolute(location)):
        location = locations.join(location, FILE)
    lines = _read(location)
    url = lines.attrs["url"]
    lines = lines.reindex(columns=COLUMNS, fill_value="")

    def refuse(wrong: pd.Series, message: str) -> None:
        if wrong.any():
            line = lines[wrong].iloc[0]
            raise DfrError(f"{url}, line {line.name}: {message.format(**line)}")

    refuse(
        (lines["decision"] == "") & (lines["new_subject"] != ""), "there is a new_subject but no decision."
    )
    lines["decision"] = lines["decision"].str.casefold().replace("", "keep")
    refuse(
        ~lines["decision"].isin(DECISIONS),
        "the decision is {decision!r}. Choose from keep, drop and relabel.",
    )
    relabelled = lines["decision"] == "relabel"
    refuse(relabelled & (lines["new_subject"] == ""), "a relabelled image needs its new_subject.")

    rows = _find_rows(lines, store)
    lines, relabelled, rows = (each[rows != ERASED] for each in (lines, relabelled, rows))
    refuse(rows == ABSENT, "the store has no image {path!r}.")
    refuse(
        rows == AMBIGUOUS, "the store has several images {path!r}. Give the row of one in the column `image`."
    )

    meant = _subjects_meant(composed(lines["new_subject"]).where(relabelled, ""), set(store.read("subject")))
    refuse(
        meant.isna(),
        "several subjects become {new_subject} in a spreadsheet. Put an apostrophe before the full name.",
    )
    lines = lines.assign(image=rows, new_subject=meant).drop_duplicates(["image", "decision", "new_subject"])
    refuse(lines["image"].duplicated(), "{path!r} already has another decision.")
    return lines.set_index("image")[["decision", "new_subject", "reason"]]


def with_decision(
    location: str, store: Store, rows: np.ndarray, decision: str, new_subject: str, reason: str
) -> pd.DataFrame:
    """The file's lines as they are now, with this decision for these images. The curator's own words stay."""
    new_subject = one_spelling(new_subject.strip()) * (decision == "relabel")
    if decision not in DECISIONS or (decision == "relabel" and not new_subject):
        raise UsageError("Choose keep, drop, or relabel with the new subject's name.")
    if (
        new_subject.isdecimal()
        and _subjects_meant(pd.Series([new_subject]), set(store.read("subject")))[0] != new_subject
    ):
        new_subject = f"'{new_subject}"
    lines = _to_edit(location)
    found = _find_rows(lines, store)
    lines.loc[found.isin(rows), ["decision", "new_subject"]] = decision, new_subject
    # An image may have several findings. Its reason is the one that it was last decided on.
    is_anothers = finding_of(lines["reason"]).isin({"", *REASONS.values()} - {reason})
    lines.loc[found.isin(rows) & is_anothers, "reason"] = reason
    added = store.table(["path", "subject"], np.setdiff1d(rows, found)).reset_index().astype(str)
    added = added.assign(decision=decision, new_subject=new_subject, reason=reason)
    return pd.concat([lines, added]).fillna("")


def with_proposals(location: str, store: Store, proposals: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The file's lines with these proposals, and how many it took.

    A proposal yields to a drop, to a decision on the same finding, and to a line that the curator wrote.
    """
    lines = _to_edit(location)
    found = _find_rows(lines, store)
    finding = finding_of(lines["reason"])
    new_finding = found.map(finding_of(proposals.set_index("image")["reason"]))
    is_open = (lines["decision"].str.casefold() != "drop") & finding.isin(REASONS.values())
    taken = proposals[~proposals["image"].isin(found[~is_open | (finding == new_finding)])]
    cells, is_replaced = ["decision", "new_subject", "reason", "other_path"], found.isin(taken["image"])
    lines.loc[is_replaced, cells] = taken.set_index("image").loc[found[is_replaced], cells].to_numpy()
    return pd.concat([lines, taken[~taken["image"].isin(found)]]).fillna(""), len(taken)


def finding_of(reasons: pd.Series) -> pd.Series:
    """A proposed reason as it stands in REASONS. The curator's own words stay as they are."""
    return reasons.str.replace(f"^{_POSSIBLY}", "", regex=True).str.replace(
        "^unusable: [a-z ]+$", REASONS["unusable"], regex=True
    )


def without_erased(location: str, store: Store, people: Collection[str]) -> pd.DataFrame:
    """The file's lines, without the images that are no longer in the store and the erased people's names.

    Decisions on other images stand. One that was relabelled as an erased person is dropped, or it would
    return under its wrong name.
    """
    lines = _read(location)
    whole = lines.reindex(columns=COLUMNS, fill_value="")
    is_theirs, shows_them = (
        np.asarray(Forgotten(store).has("subject", composed(names).str.removeprefix("'").tolist()), bool)
        for names in (whole["subject"], whole["new_subject"])
    )
    others = Names(store, loose=False).find(whole["other_path"])
    lines.loc[np.isin(others, [ABSENT, ERASED]), lines.columns.intersection(["other_path"])] = ""
    lines.loc[shows_them, lines.columns.intersection(["new_subject"])] = ""
    lines.loc[shows_them & (whole["decision"].str.casefold() == "relabel"), "decision"] = "drop"
    lines = lines[~(_find_rows(whole, store).isin([ABSENT, ERASED]) | is_theirs)]
    for column in lines.columns.difference(COLUMNS[:4] + COLUMNS[5:]):  # the curator's own words
        lines[column] = lines[column].mask(naming(composed(lines[column]), people), "")
    return lines


def _read(location: locations.Location) -> pd.DataFrame:
    lines = read_table(location, ["path", "decision"], COLUMNS)
    return lines.assign(**{column: restored(lines[column]) for column in lines})


def _to_edit(location: str) -> pd.DataFrame:
    """The file's lines with every column. The curator's columns keep their order."""
    lines = _read(location) if locations.exists(location) else pd.DataFrame(columns=COLUMNS, dtype=str)
    return lines.reindex(columns=[*lines, *(name for name in COLUMNS if name not in lines)], fill_value="")


def _find_rows(lines: pd.DataFrame, store: Store) -> pd.Series:
    """The row that each line means. Its `image` tells apart the rows that have one path."""
    names = Names(store, loose=False)
    rows = pd.Series(names.find(lines["path"]), lines.index)
    given = pd.to_numeric(lines["image"], errors="coerce")
    for line in lines.index[rows == AMBIGUOUS]:
        if given[line] in names.fitting(lines["path"][line]):
            rows[line] = int(given[line])
    # Another source may hold the path of the row that was erased.
    is_erased = given.isin(np.flatnonzero(store.status == Status.ERASED))
    rows[[line for line in lines.index[is_erased] if names.was_erased(lines["path"][line])]] = ERASED
    return rows


def _subjects_meant(cells: pd.Series, subjects: set[str]) -> pd.Series:
    """Spreadsheets drop the zeros of `007`, unless an apostrophe is put before it. NaN if unclear."""
    by_number: dict[str, list[str]] = {}
    for name in subjects:
        if re.fullmatch(r"\d+", name):
            by_number.setdefault(name.lstrip("0") or "0", []).append(name)

    def meant(cell: str) -> str | None:
        if re.fullmatch(r"'\d+", cell):
            return cell[1:]
        candidates = by_number.get(cell, [cell])
        return candidates[0] if len(candidates) == 1 else None

    return cells.map(meant)
