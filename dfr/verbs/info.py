"""`dfr.info`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dfr.datasets import sweeps
from dfr.status import Status
from dfr.store import schema
from dfr.store.identity import vanished_rows
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection
from dfr.store.staleness import matches_of_run
from dfr.words import count, printable

_EXAMPLES = 3
_MATCHES = {"absent": None, "done": "up to date"}


@dataclass(repr=False)
class StoreInfo:
    """`failures` has the `path`, `status` and `detail` of each image that gave no signature, by row."""

    facts: dict[str, Any]
    failures: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return self.facts | {"failures": self.failures.reset_index().to_dict("records")}

    def outcome(self, examples: int | None = _EXAMPLES) -> str:
        """What became of the images, with some `examples` of each failure, or all."""
        facts, statuses = self.facts, self.facts["statuses"]
        parts = [f"{statuses.get('ok', 0):,} with a signature", f"{len(self.failures):,} failed"]
        parts += [f"{statuses['pending']:,} pending"] if "pending" in statuses else []
        lines = [facts["selection"]["text"]] * bool(facts["selection"]["text"])
        lines.append(f"{count(facts['images'], 'image')}: {', '.join(parts)}")
        for status, failed in self.failures.groupby("status"):
            lines.append(f"  {str(status).replace('_', ' ')}: {len(failed):,}")
            shown = failed.iloc[:examples]
            for path, detail in zip(shown.path, shown.detail, strict=True):
                lines.append(printable(f"    {path}  ({detail})" if detail else f"    {path}"))
        if examples and (self.failures.status.value_counts() > examples).any():
            lines.append("  `dfr info --failures` lists them all.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        facts = self.facts
        rows = [
            ("Store", f"{facts['store']} (format {facts['format_version']})"),
            *(("Source", f"{source['url']} ({source['layout']})") for source in facts["sources"]),
            ("Pipeline", f"{facts['pipeline']} (fingerprint {facts['fingerprint'][:12]})"),
            ("Signature", f"{facts['signature_bytes']:,} bytes per face"),
            ("Subjects", f"{facts['subjects']:,}, and {count(facts['unlabelled'], 'unlabelled image')}"),
            ("Columns", ", ".join(facts["columns"])),
        ]
        if facts["turned_views"]:
            rows.append(("Sweep", f"{count(facts['turned_views'], 'turned view')}. {sweeps.FORECAST}"))
        if erased := facts["statuses"].get("erased"):
            rows.append(("Erased", count(erased, "row")))
        if vanished := facts["vanished"]:
            rows.append(
                ("Vanished", f"{count(vanished, 'file')}, still counted; `dfr extract --prune` drops them")
            )
        if not facts["finished"]:
            rows.append(("Unfinished", "it is being written, or `dfr extract` must be run again"))
        if facts["matches"]:
            rows.append(("Matches", facts["matches"]))
        return "\n".join([*(printable(f"{name:<11}{text}") for name, text in rows), "", self.outcome()])


def info(store: StoreLike, *, where: str | None = None, limit: int | None = None) -> StoreInfo:
    """What a store or a run holds, and which of its images failed.

    >>> print(dfr.info(run).outcome())
    30 images: 30 with a signature, 0 failed
    """
    opened = Store.of(store)
    selection = Selection.of(opened, where, limit)
    rows = selection.rows
    status = opened.status[rows]
    subjects = opened.read("subject", rows)
    failed = rows[~np.isin(status, (Status.OK, Status.PENDING))]
    failures = opened.table(["path", "status", "detail"], failed)
    failures["status"] = [Status(code).name.lower() for code in failures.status]
    signature = schema.signature_variables(opened.scoring)
    facts = {
        "store": opened.url,
        **{name: opened.attrs[name] for name in ("format_version", "sources", "fingerprint")},
        "pipeline": opened.attrs["pipeline"]["name"],
        "signature_bytes": sum(variable.blank(1).nbytes for variable in signature),
        "state": opened.state,
        "finished": bool(opened.attrs["state"]) and "pending" not in opened.counts(),
        "images": len(subjects),
        "subjects": len(set(subjects) - {""}),
        "unlabelled": int((subjects == "").sum()),
        "turned_views": int(sweeps.turned_rows(opened)[rows].sum()),
        "selection": selection.to_dict(),
        "statuses": opened.counts(np.union1d(rows, opened.rows[opened.status[opened.rows] == Status.ERASED])),
        "vanished": len(np.intersect1d(rows, vanished_rows(opened))),
        "columns": opened.columns,
        "matches": _MATCHES.get(progress := matches_of_run(opened.original)[0], progress),
    }
    return StoreInfo(facts, failures)
