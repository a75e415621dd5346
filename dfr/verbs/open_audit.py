"""`dfr.open_audit`."""

from dfr.curation.folder import open_audit

__all__ = ["open_audit"]
