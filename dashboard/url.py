"""The view's state lives in the page's URL, so that every view can be shared. Widgets read and write it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

# What holds for every page, and so goes along with every link.
_SHARED = (
    "protocol",
    "pose",
    "yaw_edges",
    "pitch_edges",
    "absolute",
    "fmr",
    "threshold",
    "one_threshold",
    "max_frr",
    "runs",
)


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


def flag(key: str, default: bool = False) -> bool:
    return (text(key) or str(default)) == "True"


def current() -> dict[str, Any]:
    """The whole view. It names its run even while there is only one, since a link may outlive that."""
    return {"run": st.session_state.get("run")} | {
        key: st.query_params.get_all(key) for key in st.query_params
    }


def shared() -> dict[str, Any]:
    return {key: value for key, value in current().items() if key in ("run", *_SHARED) and value}


def update(**values: Any) -> None:
    """None removes a key."""
    now = current()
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


def toggle(label: str, key: str, default: bool = False, **options: Any) -> bool:
    return bool(bound(st.toggle, label, key, flag(key, default), **options))


def choice[Value](
    label: str, key: str, choices: Sequence[Value], default: Value | None = None, **options: Any
) -> Value:
    wanted, usual = text(key), default if default in choices else choices[0]
    value = next((each for each in choices if str(each) == wanted), usual)
    return bound(st.selectbox, label, key, value, choices, **options)
