"""`dfr.open_matches`."""

from dfr.store.matches import open_matches

__all__ = ["open_matches"]
