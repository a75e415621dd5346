"""CSV in which users' text stays text."""

import pandas as pd

# A plain negative number is no formula, and stays as it is.
_FORMULA = r"(?s)\s*(?:[=+@\t\r].*|-.*[^\d.].*)"
_SMALL_NUMBER = r"-[\d.]+e[-+]\d+"


def defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula, such as `=1+1`."""

    def defuse(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        text = column.astype("string")
        distinct = text.drop_duplicates()
        formulas = distinct[distinct.str.fullmatch(_FORMULA, na=False)]
        formulas = formulas[~formulas.str.fullmatch(_SMALL_NUMBER)]
        return text.mask(text.isin(formulas), "'" + text) if len(formulas) else text

    return table.apply(defuse).set_axis(defuse(pd.Series(table.columns.astype(str))).tolist(), axis=1)


def csv_bytes(table: pd.DataFrame) -> bytes:
    # With both characters in the line ending, a cell that holds either gets quotes.
    return defused(table).to_csv(index=False, lineterminator="\r\n").encode()


def restored(column: pd.Series) -> pd.Series:
    """Text as it was before `defused`."""
    quoted = column.str.fullmatch(_FORMULA.replace("(?s)", "(?s)'"), na=False)
    return column.mask(quoted, column.str[1:]) if quoted.any() else column
