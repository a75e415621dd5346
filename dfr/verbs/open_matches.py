"""`dfr.open_matches`."""

from dfr.store.matches_dataset import open_matches

__all__ = ["open_matches"]
