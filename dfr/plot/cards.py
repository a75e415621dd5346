"""Pictures, tables and notices as HTML for notebooks and the dashboard. All text is escaped here."""

import base64
import io
from collections.abc import Iterable
from html import escape

import numpy as np
import pandas as pd
from PIL import Image

_SMALL = "font-size:12px;line-height:1.35;overflow-wrap:anywhere"


class Html(str):
    """Markup that a notebook displays."""

    def _repr_html_(self) -> str:
        return str(self)


def picture(pixels: np.ndarray | None, title: str = "", lines: Iterable[str] = (), width: int = 128) -> Html:
    """RGB pixels, or a grey square without them, under a title and above some lines."""
    frame = "width:100%;aspect-ratio:1;border-radius:6px;display:grid;place-items:center"
    image = f'<div style="{frame};background:#e6eaee;color:#5b6875">no picture</div>'
    if pixels is not None:
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
        source = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        image = f'<img alt="{escape(title)}" style="{frame};object-fit:contain" src="{source}">'
    below = "".join(f"<div>{escape(line)}</div>" for line in lines if line)
    above = f"<b>{escape(title)}</b>" * bool(title)
    return Html(
        f'<figure style="margin:0;flex:0 1 {width}px;min-width:0;{_SMALL}">{above}{image}{below}</figure>'
    )


def row(parts: Iterable[str], *, wrap: bool = False) -> Html:
    style = "flex-wrap:wrap;gap:16px 28px" if wrap else "gap:10px"
    return Html(f'<div style="display:flex;{style}">{"".join(parts)}</div>')


def table(cells: pd.DataFrame, *, index: bool = True) -> Html:
    named = cells.rename_axis(index=None, columns=cells.index.name)
    return Html(f'<div class="table">{named.to_html(border=0, index=index, na_rep="–")}</div>')


def notice(text: str) -> Html:
    style = "background:#fff6e0;color:#24303c;border-left:4px solid #e69f00;padding:6px 12px;margin:4px 0"
    return Html(f'<p role="note" style="{style}">{escape(text)}</p>')


def paragraph(text: str, *, bold: bool = False) -> Html:
    style = "margin:0 0 6px;overflow-wrap:anywhere" + ";font-weight:600" * bold
    return Html(f'<p style="{style}">{escape(text)}</p>')
