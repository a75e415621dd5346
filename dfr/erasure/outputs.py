"""Finding everything that was made from a store: what it lists, what lies beside it, and what is named."""

import html
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import get_args

from dfr import locations
from dfr.curation.folder import DECISIONS, is_audit, is_audit_against, stored_findings
from dfr.erasure.listings import lists_paths
from dfr.errors import DfrError
from dfr.evaluation import saved
from dfr.jobs.export.faces import export_record
from dfr.store import matches, schema
from dfr.store.derived import Kind, Output, TableKind, registered
from dfr.store.identity import identities, same_photos
from dfr.store.output import contents, fellow_stores, kind_of
from dfr.store.reading import Store, find_store

_KINDS: tuple[Kind, ...] = ("matches", "audit", "report", "comparison", "faces", "overlap")
_SUBJECT_COLUMNS = ["subject", "suggestion"]


@dataclass
class Outputs:
    """What was made from one store.

    `unclaimed` reports and comparisons are nearby and have the store's pipeline, but are too old to say
    which store they are of. `others` lie in the run's folder, and are not dfr's to edit.
    """

    store: Store
    made: list[Output] = field(default_factory=list)
    unclaimed: list[Output] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def of_kind(self, kind: str) -> list[str]:
        return [output.url for output in self.made if output.kind == kind]


def find_outputs(store: Store, also: Iterable[str]) -> list[Outputs]:
    """Those of `store`, of the stores among `also`, and of every store imported from any of these."""
    also = list(also)
    named = [url for url in map(find_store, also) if kind_of(url) == schema.SIGNATURES]
    found: dict[str, Outputs] = {}
    waiting = [store.url, *named]
    while waiting:
        if (url := waiting.pop(0)) not in found:
            found[url] = _outputs_of(store if url == store.url else Store.of(url), also)
            waiting += found[url].of_kind("store") + fellow_stores(url)
    reached = {*found, *(output.url for each in found.values() for output in each.made + each.unclaimed)}
    for place in also:
        if not reached & {place, find_store(place)}:
            raise DfrError(
                f"{place} is not a store, nor a result, audit or report of {store.url}. Nothing was erased."
            )
    for each in found.values():
        each.others = [place for place in each.others if not reached & {place, f"{place}/{schema.RUN_STORE}"}]
    return list(found.values())


def _outputs_of(store: Store, also: list[str]) -> Outputs:
    folder, noted, outputs = locations.parent(store.url), registered(store), Outputs(store)
    beside = [locations.join(folder, name) for name in contents(folder)]
    above = [locations.parent(folder)] * bool(fellow_stores(store.url))
    nearby = (Output(kind, place) for place in (folder, *above, *beside, *also) for kind in _KINDS)
    for output in dict.fromkeys([*noted, *nearby]):
        if _holds(_is_of, output, store, output in noted):
            outputs.made.append(output)
        elif output.kind in ("report", "comparison") and _holds(_could_be_of, output, store):
            outputs.unclaimed.append(output)
    if store.url == locations.join(folder, schema.RUN_STORE):
        own = {name.partition("/")[0] for name in (*saved.FILES, *saved.COMPARISON_FILES)}
        outputs.others = [place for place in beside if place.rpartition("/")[2] not in own]
    return outputs


def _holds(test: Callable[..., bool], output: Output, *arguments: object) -> bool:
    """A store may lie among other people's folders, which must not stop an erasure."""
    try:
        return test(output, *arguments)
    except OSError, DfrError:
        return False


def _is_of(output: Output, store: Store, is_noted: bool) -> bool:
    """A noted place may have been given to another store's output since."""
    kind, url = output
    if kind == "matches":
        if kind_of(url) != matches.MATCHES:
            return False
        result = matches.Result(url)
        return any(result.is_of(side, store) for side in matches.SIDES)
    if kind == "audit":
        inside = locations.join(url, matches.RUN_MATCHES)
        return is_audit(url) and (
            _is_of(Output("matches", inside), store, False) if kind_of(inside) else is_noted
        )
    if kind in ("report", "comparison") and is_noted and not locations.exists(summary_of(output)):
        return True  # its writer was killed, and may have left part of a file
    if kind == "report":
        return saved.is_report_of(url, store)
    if kind == "comparison":
        return saved.is_comparison_of(url, store) or (is_noted and _could_be_of(output, store))
    if kind == "overlap":
        return is_audit_against(url, store)
    if kind in get_args(TableKind):
        # A manifest that has become the store's source is the user's, and lists photos that stay.
        return lists_paths(url) and url not in [source.get("url") for source in store.attrs["sources"]]
    if kind == "faces":
        # Its folder may have been copied or moved together with the store.
        of = (export_record(url) or {}).get("store")
        return of == store.url or (is_noted and of is not None)
    if kind == "store":
        return kind_of(url) == schema.SIGNATURES and _is_imported_from(Store.of(url), store)
    return True


def _is_imported_from(imported: Store, store: Store) -> bool:
    if not imported.attrs.keys() & {"arrays", schema.OPENED_FROM}:
        return False
    roots = ({source["root"] for source in each.attrs["sources"]} for each in (imported, store))
    return bool(set.intersection(*roots)) or bool(
        (same_photos(identities(imported), identities(store)) >= 0).any()
    )


def _could_be_of(output: Output, store: Store) -> bool:
    if output.kind == "comparison":
        reports = list((saved.read_json(output.url, saved.COMPARISON_JSON) or {}).get("runs", {}).values())
    else:
        recorded = (saved.read_json(output.url, saved.REQUEST) or {}).get("store")
        is_anothers = kind_of(recorded or locations.join(output.url, schema.RUN_STORE)) == schema.SIGNATURES
        reports = [] if is_anothers else [saved.read_json(output.url, saved.REPORT_JSON) or {}]
    return any(report.get("fingerprint") == store.attrs["fingerprint"] for report in reports)


def summary_of(output: Output) -> str:
    """The file of a report or a comparison that is written first and removed last."""
    return locations.join(output.url, saved.REPORT_JSON if output.kind == "report" else saved.COMPARISON_JSON)


def mentions_any(output: Output, names: Iterable[str]) -> bool:
    """Whether an audit, report or comparison has one of these subjects or paths as a whole value."""
    names = list(names)
    if output.kind == "audit":
        tables = stored_findings(output.url).values()
        return any(table.filter(_SUBJECT_COLUMNS).isin(names).any(axis=None) for table in tables) or any(
            f",{name},".encode() in _bytes(output.url, DECISIONS) for name in names
        )
    files = {"report": (saved.REPORT_JSON, saved.REPORT_HTML), "comparison": (saved.COMPARISON_JSON,)}
    text = b"".join(_bytes(output.url, file) for file in files.get(output.kind, ())).decode(errors="replace")
    return any(
        f'"{key}": {json.dumps(name, ensure_ascii=False)}' in text or f">{html.escape(name)}</t" in text
        for name in names
        for key in ("subject", "path")
    )


def _bytes(folder: str, name: str) -> bytes:
    location = locations.join(folder, name)
    return locations.read_bytes(location) if locations.exists(location) else b""
