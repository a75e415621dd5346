"""Tables of text as LaTeX for the booktabs package."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_MARKS = {"\\": r"\textbackslash{}", "−": "$-$", "°": r"$^\circ$", "~": r"\~{}", "^": r"\^{}"}
_MARKS |= {"±": r"$\pm$", "†": r"$^\dagger$", "–": "--", "[": "{[}", "*": "{*}"}
_MARKS |= {mark: f"${mark}$" for mark in "<>|"} | {mark: rf"\{mark}" for mark in "&%$#_{}"}
_LETTERS_AT_FULL_SIZE = 45  # in a row, with two for each gap: a column of a two-column page


def tabular(
    cells: pd.DataFrame,
    heading: str,
    *,
    bold: np.ndarray | None = None,
    footnotes: Sequence[str] = (),
    comments: Sequence[str] = (),
) -> str:
    """`heading` spans the figures and `footnotes` stand under them. `comments` are not typeset."""
    names, width = cells.index.nlevels, cells.shape[1]
    marks = np.zeros(cells.shape, bool) if bold is None else bold
    labels = cells.index.to_frame(index=False).astype(object)
    labels.loc[labels.iloc[:, 0].duplicated(), labels.columns[0]] = ""
    rows = [
        [
            *map(_text, words),
            *(rf"\textbf{{{_text(c)}}}" if b else _text(c) for c, b in zip(*row, strict=True)),
        ]
        for words, *row in zip(labels.to_numpy(), cells.to_numpy(), marks, strict=True)
    ]
    head = [_text(name).capitalize() for name in cells.index.names] + [_text(name) for name in cells]
    letters = sum(
        max(len(str(cell)) for cell in (name, *own)) + 2 for name, own in cells.reset_index().items()
    )
    compact = r"\footnotesize\setlength{\tabcolsep}{2.5pt}" * (letters > _LETTERS_AT_FULL_SIZE)
    lines = [
        *(" ".join(f"% {comment}".split()) for comment in comments),
        rf"{{{compact}\sbox0{{\begin{{tabular}}{{{'l' * names}{'r' * width}}}",
        r"\toprule",
        _line([*[""] * names, rf"\multicolumn{{{width}}}{{c}}{{{_text(heading)}}}"]),
        rf"\cmidrule(l){{{names + 1}-{names + width}}}",
        _line(head),
        r"\midrule",
        *map(_line, rows),
        r"\bottomrule",
        r"\end{tabular}}%",
        # The notes wrap at the table's own width.
        r"\begin{minipage}{\wd0}\usebox0\par\smallskip\footnotesize\raggedright",
        *(_text(note) + r"\par" for note in footnotes),
        r"\end{minipage}}",
    ]
    return "\n".join([*lines, ""])


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(value: object) -> str:
    if power := re.fullmatch(r"1e(-\d)", str(value)):
        return f"$10^{{{power[1]}}}$"
    return re.sub(r"\s+", " ", "".join(_MARKS.get(mark, mark) for mark in str(value)))
