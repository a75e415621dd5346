"""What `dfr audit` found, with the photos."""

from typing import Any

import pandas as pd
from dfr_dashboard import parts, url

import dfr
from dfr.verbs.explore import Explorer

_FINDINGS = {
    "label_errors": "Probable label errors",
    "duplicates": "Duplicates",
    "same_people": "One person under two names",
}


def show(run: Explorer) -> None:
    audit = dfr.open_audit(run.folder)
    tables = {name: getattr(audit, name) for name in _FINDINGS}
    lines = {name: _lines(name, table) for name, table in tables.items()}
    first = next((name for name in _FINDINGS if len(lines[name])), None)
    name = url.choice(
        "Findings",
        "findings",
        list(_FINDINGS),
        first,
        resets=["page"],
        width=360,
        format_func=lambda name: f"{_FINDINGS[name]} ({len(lines[name]):,})",
    )

    def links(line: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
        return [("Compare", "pair", {"probe": line["image"], "reference": line["other_image"]})]

    parts.gallery(run, lines[name], links, columns=4, rows=3)
    parts.download_table("CSV", name, lambda: tables[name])


def _lines(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "duplicates":
        kept = table[table["keep"]].set_index("group")["image"].rename("other_image")
        table = table[~table["keep"]].join(kept, on="group", how="inner")
        headings = [f"Group {group}: drop the left, keep the right" for group in table["group"]]
    else:
        words = "Filed under {}, but like {}" if name == "label_errors" else "{} and {} may be one person"
        headings = list(map(words.format, table["subject"], table["suggestion"]))
    return table[["image", "other_image"]].assign(heading=headings)
