"""TOML as users write it, for pipeline and protocol files."""

import tomllib
from typing import Any

_DEEPEST = 32  # far more than any file needs, and far less than overflows the stack


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError with the cause, also for nesting too deep to validate or to print."""
    too_deep = ValueError(f"its tables or lists are nested more than {_DEEPEST} deep")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [document]
    for _ in range(_DEEPEST + 1):
        groups = (value.values() if isinstance(value, dict) else value for value in level)
        level = [member for group in groups for member in group if isinstance(member, dict | list)]
    if level:
        raise too_deep
    return document
