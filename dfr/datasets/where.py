"""`--where`: a small condition language that is parsed, never run as Python.

condition := test | not condition | condition and/or condition | ( condition )
test      := operand (== != < <= > >=) operand ... | operand [not] in (value, ...) | a column of booleans
operand   := column | `any column` | abs(column) | number | word | 'text'

A test of something that could not be measured is neither true nor false, but undecided. `not` leaves it so,
`and` takes the lower of two truths, and `or` the higher.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dfr.errors import UsageError
from dfr.status import Status

_TOKEN = re.compile(
    r"""\s*(?:'(?P<text>[^']*)'|"(?P<text2>[^"]*)"|`(?P<column>[^`]*)`"""
    r"""|(?P<mark>[=!<>]=|[=<>()\[\],])|(?P<word>[^\s=!<>()\[\],'"`&|]+))"""
)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_DEPTH = 50
_ANGLES = ("yaw", "pitch", "roll")
FALSE, UNDECIDED, TRUE = map(np.int8, range(3))


class Answer(NamedTuple):
    """`truth` has FALSE, UNDECIDED or TRUE per row. `meanings` says what each measured name stood for.

    `unmatched` has the labels that the condition spells out but no row holds, such as an erased name.
    """

    truth: np.ndarray
    meanings: dict[str, str]
    unmatched: list[str]


class _Token(NamedTuple):
    kind: str
    text: str


class _Operand(NamedTuple):
    text: str
    values: np.ndarray | None = None  # None for a literal
    unknown: np.ndarray | bool = False


def select(table: Any, where: str | None = None, limit: int | None = None) -> np.ndarray:
    """The numbers of the first `limit` rows of a source's table that satisfy `where`.

    A store also has failed and erased rows, which `dfr.store.selection.Selection` deals with.
    """
    check_limit(limit)
    if where is None:
        names = _names(table)
        return np.arange(len(table["status" if "status" in names else names[0]]))[:limit]
    return np.flatnonzero(answer(table, where).truth == TRUE)[:limit]


def answer(
    table: Any, where: str, measured: Collection[str] = (), unmeasured: np.ndarray | bool = False
) -> Answer:
    """Test each row of a DataFrame, Dataset or Store. The `unmeasured` rows lack the `measured` columns."""
    parser = _Parser(where, table, measured, unmeasured)
    return Answer(parser.parse(), parser.meanings, parser.unmatched)


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")


def mentions(where: str, names: Iterable[str]) -> bool:
    """Whether a condition uses one of these columns."""
    words = {(found["word"] or found["column"] or "").casefold() for found in _TOKEN.finditer(where)}
    return not {word.removeprefix("estimated_") for word in words}.isdisjoint(names)


def _names(table: Any) -> list[str]:
    if hasattr(table, "columns"):
        return list(table.columns)
    return [name for name in table.variables if table[name].ndim == 1]


class _Parser:
    def __init__(
        self, where: str, table: Any, measured: Collection[str], unmeasured: np.ndarray | bool
    ) -> None:
        self._where, self._table, self._names = where, table, _names(table)
        self._measured, self._unmeasured = measured, unmeasured
        self.meanings: dict[str, str] = {}
        self.unmatched: list[str] = []
        self._tokens: list[_Token] = []
        self._depth = position = 0
        while position < len(where.rstrip()):
            found = _TOKEN.match(where, position)
            if not found or not found.lastgroup:
                raise self._error(f"cannot read {where[position:].strip()!r}; join tests with `and` or `or`")
            self._tokens.append(_Token(found.lastgroup.rstrip("2"), found[found.lastgroup]))
            position = found.end()
        self._tokens.reverse()

    def parse(self) -> np.ndarray:
        chosen = self._any()
        if self._tokens:
            raise self._error(f"did not expect {self._tokens[-1].text!r}")
        return chosen

    def _error(self, cause: str) -> UsageError:
        return UsageError(f"In the condition {self._where!r}: {cause}.")

    def _take(self, *texts: str) -> str | None:
        if (
            self._tokens
            and self._tokens[-1].kind in ("mark", "word")
            and self._tokens[-1].text.lower() in texts
        ):
            return self._tokens.pop().text.lower()
        return None

    def _expect(self, *texts: str) -> None:
        if not self._take(*texts):
            raise self._error(f"expected {texts[0]!r}")

    def _any(self) -> np.ndarray:
        chosen = self._all()
        while self._take("or"):
            chosen = np.maximum(chosen, self._all())
        return chosen

    def _all(self) -> np.ndarray:
        chosen = self._unit()
        while self._take("and"):
            chosen = np.minimum(chosen, self._unit())
        return chosen

    def _unit(self) -> np.ndarray:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self._error("it is nested too deeply")
        if self._take("not"):
            chosen = TRUE - self._unit()
        elif self._take("("):
            chosen = self._any()
            self._expect(")")
        else:
            chosen = self._test()
        self._depth -= 1
        return chosen

    def _test(self) -> np.ndarray:
        operands, marks = [self._operand()], []
        if word := self._take("not", "in"):
            if word == "not":
                self._expect("in")
                return TRUE - self._membership(operands[0])
            return self._membership(operands[0])
        while mark := self._take(*_COMPARISONS):
            marks.append(mark)
            operands.append(self._operand())
        if not marks and (values := operands[0].values) is not None and values.dtype == bool:
            return np.asarray(values * TRUE)
        if not marks:
            raise self._error(f"expected a comparison after {operands[0].text!r}, as in `yaw > 30`")
        tests = [self._compare(a, mark, b) for mark, (a, b) in zip(marks, pairwise(operands), strict=True)]
        return np.minimum.reduce(tests)

    def _membership(self, column: _Operand) -> np.ndarray:
        self._expect("(", "[")
        chosen = self._compare(column, "==", self._operand())
        while self._take(","):
            chosen = np.maximum(chosen, self._compare(column, "==", self._operand()))
        self._expect(")", "]")
        return chosen

    def _operand(self) -> _Operand:
        if not self._tokens or self._tokens[-1].kind == "mark":
            raise self._error("expected a column or a value")
        kind, text = self._tokens.pop()
        if kind == "word" and text.lower() == "abs" and self._take("("):
            inner = self._tokens.pop().text if self._tokens else ""
            _, values, unknown = self._column(inner)
            self._expect(")")
            if values is None or values.dtype.kind not in "iuf":
                raise self._error(f"abs needs a column of numbers, which {inner!r} is not")
            return _Operand(f"abs({inner})", np.abs(values), unknown)
        return _Operand(text) if kind == "text" else self._column(text)

    def _column(self, text: str) -> _Operand:
        """What the source supplies comes before what dfr measures, as only that is known to every command."""
        name, label = self._find(text), self._find(f"label_{text}")
        if name in self._measured:
            return self._supplied(name, label) if label else self._estimate(name, name)
        if name or label:
            return _Operand(found := str(name or label), np.asarray(self._table[found]))
        name = self._find(text.casefold().removeprefix("estimated_"))
        return self._estimate(name, text) if name in self._measured else _Operand(text)

    def _find(self, spelling: str) -> Any:
        matches = [name for name in self._names if name.casefold() == spelling.casefold()]
        return spelling if spelling in matches else next(iter(matches), None)

    def _estimate(self, name: str, text: str) -> _Operand:
        if text in _ANGLES:
            self.meanings[text] = "the estimate"
        return _Operand(text, np.asarray(self._table[name]), self._unmeasured)

    def _supplied(self, name: str, label: str) -> _Operand:
        """An angle without a label is the estimate. Other columns need not share dfr's scale."""
        values = np.asarray(self._table[label])
        self.meanings[name] = "the source's own" if name not in _ANGLES else "the label, or else the estimate"
        if name not in _ANGLES or values.dtype.kind != "f" or not (blank := np.isnan(values)).any():
            return _Operand(name, values)
        return _Operand(name, np.where(blank, self._table[name], values), blank & self._unmeasured)

    def _compare(self, left: _Operand, mark: str, right: _Operand) -> np.ndarray:
        if left.values is None and right.values is None:
            raise self._error(f"there is no column {left.text!r}. The columns are {', '.join(self._names)}")
        self._note_unmatched(left, mark, right)
        self._note_unmatched(right, mark, left)
        if mark[0] in "<>":
            left, right = self._ordered(left, right), self._ordered(right, left)
        sides = self._value(left, right), self._value(right, left)
        if len({np.asarray(side).dtype.kind in "iufb" for side in sides}) > 1:
            raise self._error(f"{left.text} and {right.text} are not both text or both numbers")
        holds = np.asarray(_COMPARISONS[mark](*sides), dtype=bool)
        return np.where(left.unknown | right.unknown, UNDECIDED, holds * TRUE)

    def _note_unmatched(self, literal: _Operand, mark: str, column: _Operand) -> None:
        if literal.values is not None or column.values is None or column.text in ("status", *self._measured):
            return
        is_bound = mark[0] in "<>" and column.values.dtype.kind in "iufb"
        if not is_bound and not (column.values == self._value(literal, column)).any():
            self.unmatched.append(literal.text)

    def _ordered(self, operand: _Operand, other: _Operand) -> _Operand:
        """Against a number, text such as `007` is ordered by value. As text, 10 would come before 9."""
        if operand.values is None or operand.values.dtype.kind in "iufb":
            return operand
        if other.values is not None or not re.fullmatch(r"[+-]?\d*\.?\d+", other.text):
            return operand
        try:
            return operand._replace(
                values=np.where(operand.values == "", "nan", operand.values).astype(float)
            )
        except ValueError:
            raise self._error(f"{operand.text} holds text, which cannot be ordered by a number") from None

    def _value(self, operand: _Operand, other: _Operand) -> Any:
        """A literal takes the type of the column that it is compared with."""
        if operand.values is not None or other.values is None:
            return operand.values
        if other.values.dtype.kind not in "iufb":
            return operand.text
        if other.text == "status" and operand.text.upper() in Status.__members__:
            return int(Status[operand.text.upper()])
        if other.values.dtype == bool and operand.text.lower() in ("true", "false"):
            return operand.text.lower() == "true"
        try:
            return float(operand.text)
        except ValueError:
            choices = ", ".join(Status.__members__).lower() if other.text == "status" else "numbers"
            raise self._error(f"{other.text} holds {choices}, not {operand.text!r}") from None
