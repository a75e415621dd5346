"""Widgets whose values live in the page's URL, so that every view can be shared."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

Value = TypeVar("Value")


def text(key: str) -> str | None:
    return st.query_params.get(key)


def number(key: str, default: float | None = None) -> float | None:
    try:
        value = float(st.query_params.get(key, ""))
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def whole(key: str, default: int = 0) -> int:
    return int(number(key, default) or 0)


def update(**values: Any) -> None:
    """None removes a key."""
    now = {key: st.query_params.get_all(key) for key in st.query_params}
    st.query_params.from_dict({key: value for key, value in (now | values).items() if value is not None})


def bound(
    widget: Callable[..., Any],
    label: str,
    key: str,
    value: Any,
    *args: Any,
    resets: Sequence[str] = (),
    **options: Any,
) -> Any:
    """A widget that shows `value`, and writes a change to the URL. A change drops the keys in `resets`."""
    state = f"url-{key}"
    st.session_state[state] = value

    def write() -> None:
        update(**dict.fromkeys(resets) | {key: st.session_state[state]})

    return widget(label, *args, key=state, on_change=write, **options)


def choice(
    label: str, key: str, choices: Sequence[Value], default: Value | None = None, **options: Any
) -> Value:
    value = next(
        (each for each in choices if str(each) == text(key)), default if default in choices else choices[0]
    )
    return bound(st.selectbox, label, key, value, choices, **options)
