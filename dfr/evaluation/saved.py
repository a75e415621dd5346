"""The files that an evaluation leaves in a folder, and reading its trials back."""

import io
import json
from typing import Any

import pandas as pd
import pyarrow

from dfr import locations
from dfr.errors import DfrError
from dfr.evaluation.trials import TABLES, Trials
from dfr.store import schema
from dfr.store.reading import Store

REPORT_JSON, REPORT_HTML, REQUEST = "report.json", "report.html", "trials/request.json"
# In the order of removal: the report marks the others as dfr's.
FILES = (REQUEST, *(f"trials/{name}.parquet" for name in TABLES), REPORT_HTML, REPORT_JSON)
COMPARISON_JSON = "comparison.json"
COMPARISON_FILES = (
    *(
        f"comparison-{name}.{suffix}"
        for name in ("yaw", "pitch", "differences", "roc", "det", "cmc", "open-set", "discard")
        for suffix in ("pdf", "svg")
    ),
    *(
        f"comparison{name}.{suffix}"
        for name in ("-tar", "-differences", "-benchmarks", "")
        for suffix in ("csv", "tex")
    ),
    *("comparison-heatmaps.pdf", "comparison-rates.csv", COMPARISON_JSON),
)


def check_free(folder: str, names: tuple[str, ...], marker: str) -> None:
    """Refuse to replace files unless `marker`, a JSON report beside them, shows that dfr wrote them."""
    if locations.exists(folder) and not locations.is_folder(folder):
        raise DfrError(f"{folder} is a file. Give a folder for the report.")
    taken = [name for name in names if locations.exists(locations.join(folder, name))]
    if taken and "dfr_version" not in (read_json(folder, marker) or {}):
        raise DfrError(f"{folder} holds a {taken[-1]} that dfr did not write. Choose another output.")


def is_report_of(folder: str, store: Store) -> bool:
    """Whether `folder` holds a report of this store, as it is or as it once was."""
    report, request = read_json(folder, REPORT_JSON) or {}, read_json(folder, REQUEST) or {}
    if "dfr_version" not in report:
        return False
    if report.get("state") == store.state or request.get("store") == store.url:
        return True
    return store.url == locations.join(folder, schema.RUN_STORE) and bool(request.get("of_this_run", True))


def is_comparison_of(folder: str, store: Store) -> bool:
    runs = (read_json(folder, COMPARISON_JSON) or {}).get("runs")
    return isinstance(runs, dict) and any(run.get("state") == store.state for run in runs.values())


def write_files(folder: str, files: dict[str, bytes], *, private: bool) -> None:
    for name, data in files.items():
        locations.write_bytes(locations.join(folder, name), data, private=private)


def remove_files(folder: str, names: tuple[str, ...] = FILES) -> None:
    """Also removes what a killed writer left half done."""
    for name in names:
        url = locations.join(folder, name)
        parent, stem = locations.parent(url), name.rpartition("/")[2]
        for child in locations.children(parent):
            if child == stem or (child.startswith(f"{stem}.") and child.endswith(locations.PARTIAL)):
                locations.remove(locations.join(parent, child))


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False, ensure_ascii=False).encode() + b"\n"


def read_json(folder: str, name: str) -> dict[str, Any] | None:
    try:
        value = json.loads(locations.read_bytes(locations.join(folder, name)))
    except OSError, ValueError:
        return None
    return value if isinstance(value, dict) else None


def read_trials(folder: str, request: dict[str, Any]) -> Trials | None:
    if request["trials"] is None:
        return None
    try:
        tables = {
            name.removesuffix(".parquet"): pd.read_parquet(
                io.BytesIO(locations.read_bytes(f"{folder}/trials/{name}"))
            )
            for name in request["tables"]
        }
    except OSError, pyarrow.ArrowException:
        raise DfrError(
            f"The report's trials are missing or damaged. Run: dfr evaluate {folder} --out {folder}"
        ) from None
    pyarrow.default_memory_pool().release_unused()  # or it keeps as much again as the tables
    return Trials(**request["trials"], **tables)
