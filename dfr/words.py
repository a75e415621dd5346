"""Small helpers for messages."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    unit, scale = next(
        (each for each in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if size >= each[1]), ("kB", 1e3)
    )
    return f"{size / scale:,.1f} {unit}"


def printable(text: str) -> str:
    """Users' text, with no character that could steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
