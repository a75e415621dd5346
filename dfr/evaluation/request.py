"""What an evaluation is asked for. A run remembers this in its report, and is evaluated so again."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from dfr import locations
from dfr.errors import UsageError
from dfr.evaluation import protocol_file, saved
from dfr.evaluation.options import Options
from dfr.evaluation.pair_lists import LISTED, PACK
from dfr.evaluation.runs import Run
from dfr.store.reading import Store
from dfr.store.schema import RUN_STORE
from dfr.store.selection import names_the_absent
from dfr.words import printable

BUILT_IN = (*LISTED, *protocol_file.BUILT_IN, "all-pairs")


@dataclass(frozen=True)
class Request:
    """`protocol` is a built-in's or a pack's name, a file's location, or None for the one that suits.

    `protocol_text` is a copy of a protocol file, which stands in once the file is gone.
    `recalled` names the choices that came from the run's report.
    """

    protocol: str | None = None
    where: str | None = None
    limit: int | None = None
    options: Options = field(default_factory=Options)
    protocol_text: str | None = None
    recalled: tuple[str, ...] = ()
    every_pair: bool = False  # even of a list so long that a report keeps only some

    @classmethod
    def of(
        cls,
        runs: list[Run],
        protocol: locations.Location | None,
        where: str | None,
        limit: int | None,
        options: dict[str, Any],
        *,
        fresh: bool = False,
    ) -> "Request":
        """The choices given, and for the others those of the first run's report, unless `fresh`.

        A limit makes a trial, and is not recalled. An empty `where` lifts the run's condition.
        """
        before = cls() if fresh else cls.remembered_by(runs[0].store)
        if len(runs) > 1 or "fmr" in options:  # a threshold is on one pipeline's scale, and outranks a rate
            options = {"threshold": None, **options}
        usual = vars(Options())
        recalled = [name for name, value in vars(before.options).items() if value != usual[name]]
        recalled = [name for name in recalled if name not in options]
        if "threshold" in recalled:  # which outranks them
            recalled = [name for name in recalled if name not in ("fmr", "one_threshold")]
        given = {"protocol": protocol, "where": where}
        recalled[:0] = [name for name, value in given.items() if value is None and getattr(before, name)]
        request = replace(
            before,
            where=before.where if where is None else where or None,
            limit=limit,
            options=replace(before.options, **options),
            recalled=tuple(recalled),
        )
        if recalled:
            logging.getLogger("dfr").info("%s", request.reminder)
        return request.under(protocol)

    @classmethod
    def remembered_by(cls, store: Store) -> "Request":
        """The request behind the report in a run's folder. A store outside a run remembers none."""
        record = saved.read_json(run_folder(store), saved.REQUEST)
        if not record or not record.get("of_this_run", True):
            return cls()
        request = cls.from_record(record)
        if record["about"]["fingerprint"] != store.attrs["fingerprint"]:
            return replace(request, options=replace(request.options, threshold=None))
        return request

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Request":
        options = Options(**record["options"])
        return cls(record["protocol"], record["where"], record["limit"], options, record.get("protocol_text"))

    def to_record(self) -> dict[str, Any]:
        choices = {name: getattr(self, name) for name in ("protocol", "protocol_text", "where", "limit")}
        return choices | {"options": vars(self.options)}

    def under(self, protocol: locations.Location | None) -> "Request":
        """The same choices under another protocol, or under its own as its file now reads."""
        name, text = (self.protocol, self.protocol_text) if protocol is None else (os.fspath(protocol), None)
        if not name or name.lower() in BUILT_IN:
            return replace(self, protocol=name.lower() if name else None, protocol_text=None)
        if name.lower().endswith(PACK):  # whose pairs are in the store
            return replace(self, protocol=PurePath(name).name, protocol_text=None)
        url = locations.absolute(name)
        if text is None:
            check_protocol(name, self.reminder if protocol is None else "")
        if url.lower().endswith(".toml") and locations.exists(url):
            text = locations.read_bytes(url).decode("utf-8-sig", "replace")
        return replace(self, protocol=url, protocol_text=text)

    def may_name(self, store: Store, names: Iterable[str]) -> bool:
        """Whether the user's own words here could tell of someone whom `store` no longer holds."""
        file = None if self.protocol in BUILT_IN else self.protocol
        conditions = [self.where] if self.where else []
        if self.protocol_text is not None:
            conditions += protocol_file.ProtocolFile.parse(self.protocol_text, str(file)).conditions
        written = _words(" ".join(filter(None, [file, self.protocol_text, self.where])))
        return any(_words(name) in written for name in names) or any(
            names_the_absent(store, where) for where in conditions
        )

    @property
    def reminder(self) -> str:
        """Names the choices that were recalled, if there are any."""
        values = {"protocol": self.protocol, "where": self.where, **vars(self.options)}
        choices = ", ".join(f"{name.replace('_', ' ')} {_shown(values[name])}" for name in self.recalled)
        return printable(f"As in the run's report: {choices}. --fresh starts from the defaults.") * bool(
            choices
        )


def run_folder(store: Store) -> str:
    """The run's folder, or the store itself if it is not a run's."""
    return store.url.removesuffix(f"/{RUN_STORE}")


def check_protocol(protocol: str | None, hint: str = "") -> None:
    if not protocol or protocol.lower() in BUILT_IN or protocol.lower().endswith(PACK):
        return
    if not locations.exists(locations.absolute(protocol)):
        choices = f"a file, a pack's name with its {PACK}, or one of {', '.join(BUILT_IN)}"
        raise UsageError(f"The protocol is {protocol!r}. Give {choices}. {hint}".strip())


def _words(text: str) -> str:
    """One spelling for `Ann Lee`, `ann_lee` and `ann-lee`, with a space at each end."""
    return " ".join(["", *re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()), ""])


def _shown(value: Any) -> str:
    return (
        ",".join(map(_shown, value))
        if isinstance(value, tuple)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )
