"""An audit's findings in a curator's words, with the decision that now stands on each."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.audit import Audit
from dfr.curation.decisions import FILE, REASONS, copies_with_originals, finding_of, read_decisions
from dfr.datasets.photos import fragment_of
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.status import ImageError
from dfr.store.reading import Store
from dfr.words import count, size_text

type Change = tuple[np.ndarray, str, str]  # rows, their decision, and the name for a relabelling

TITLES = {
    "shared_photos": "Photos in the other set",
    "shared_people": "People in the other set",
    "label_errors": "Probable label errors",
    "duplicates": "Duplicates",
    "strangers": "Strangers",
    "unusable": "Unusable images",
    "same_people": "One person under two names",
}
# A heading and a line of evidence, from each finding's columns.
_LIKENESS = "Likeness {likeness:.2f}, where the same file has 1."
_EVIDENCE = "Evidence {evidence:.1f}, where strangers have 0."
_WORDS = {
    "shared_photos": ("The other set holds this photo", _LIKENESS),
    "shared_people": ("{who} is {other_subject} in the other set", _EVIDENCE),
    "label_errors": (
        "Filed under {subject}, but like {suggestion}",
        "Evidence {evidence:.1f} more for {suggestion}; from 3 it is clear.",
    ),
    "duplicates": ("A copy ({change})", _LIKENESS),
    "strangers": (
        "Filed under {subject}, but like no one here",
        "Evidence {evidence:.1f} for that name, whose other photos have {usual:.1f}.",
    ),
    "unusable": ("Unusable: {cause}", "Quality {quality:.2f}, from 0 to 1."),
    "same_people": ("{subject} may be {suggestion}", _EVIDENCE),
}


def findings_to_review(audit: Audit) -> dict[str, pd.DataFrame]:
    """The lists that have any finding, with a line for each decision to make."""
    lists = {name: getattr(audit, name) for name in TITLES} | {
        "duplicates": copies_with_originals(audit.duplicates),
        "same_people": audit.same_people.assign(whole_person=True),
    }
    return {name: found.assign(reason=REASONS[name]) for name, found in lists.items() if len(found)}


def describe(name: str, finding: dict[str, Any]) -> tuple[str, str]:
    """A finding's heading, and its evidence."""
    cells = finding | {
        "who": finding["subject"] if finding.get("whole_person") else "This face",
        "other_subject": finding.get("other_subject") or "a face",
    }
    heading, evidence = (words.format(**cells) for words in _WORDS[name])
    if name == "unusable" and np.isnan(finding["quality"]):
        evidence = "It has no face to measure."
    return heading, evidence + " Not clear: look closely." * (not finding["clear"])


def rows_of(store: Store, finding: dict[str, Any], decided: pd.DataFrame) -> np.ndarray:
    """The images that a decision on this finding is for: its own, or all under its name.

    Of those, one that is dropped or relabelled for another reason keeps that decision.
    """
    if not finding.get("whole_person"):
        return np.array([finding["image"]])
    rows = np.flatnonzero(_subjects(store) == finding["subject"])
    is_anothers = finding_of(decided["reason"]) != finding["reason"]
    settled = decided.index[(decided["decision"] != "keep") & is_anothers]
    return own if len(own := np.setdiff1d(rows, settled)) else rows


def standing(rows: np.ndarray, decided: pd.DataFrame) -> dict[str, int]:
    """How many of these images have each decision, such as {"relabel as Ann": 3}."""
    lines = decided.reindex(rows).fillna({"decision": "keep", "new_subject": ""})
    words = lines["decision"].mask(lines["decision"] == "relabel", "relabel as " + lines["new_subject"])
    return words.value_counts().to_dict()


def other_reason(finding: dict[str, Any], decided: pd.DataFrame) -> str:
    """Why a finding's image is dropped or relabelled, if that is for something else."""
    line = decided[(decided.index == finding["image"]) & (decided["decision"] != "keep")]
    reasons = line["reason"][finding_of(line["reason"]) != finding["reason"]]
    return "" if finding.get("whole_person") else "".join(reasons)


def swapped(store: Store, finding: dict[str, Any], decided: pd.DataFrame) -> list[Change]:
    """The changes that put a copy in its original's place, under the original's name.

    There are none if the original is dropped for another reason, which holds for its copy too.
    """
    original = finding["other_image"]
    if other_reason(finding | {"image": original}, decided[decided["decision"] == "drop"]):
        return []
    name = decided["new_subject"].get(original) or _subjects(store)[original]
    decision = "keep" if name in ("", finding["subject"]) else "relabel"
    return [(np.array([finding["image"]]), decision, name), (np.array([original]), "drop", "")]


def present_decisions(folder: str, store: Store) -> pd.DataFrame:
    """`read_decisions`, which is read again only once the file has changed. Without a file, all is kept."""
    if not locations.exists(location := locations.join(folder, FILE)):
        return pd.DataFrame(columns=["decision", "new_subject", "reason"], dtype=str)
    return _decisions(location, store, locations.read_bytes(location))


def file_size(store: Store, row: int) -> str:
    """Such as `250 × 250 pixels, 14.1 kB`. Empty if the file cannot be read."""
    facts = []
    with suppress(DfrError, ImageError):
        data = store.photo(row)
        is_file = not fragment_of(store.read("path", [row])[0])
        facts += [size_text(len(data)) if len(data) >= 100 else count(len(data), "byte")] * is_file
        facts.insert(0, "{} × {}".format(*Photo(data).size))
    return ", ".join(facts)


@lru_cache(1)
def _decisions(location: str, store: Store, content: bytes) -> pd.DataFrame:
    return read_decisions(location, store)


@lru_cache(1)
def _subjects(store: Store) -> np.ndarray:
    return store.read("subject")
