"""Measure how face recognition holds up as heads turn."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from dfr.errors import DfrError, UsageError
from dfr.status import Status

__version__ = "0.4.0"
__all__ = [
    "DfrError",
    "Status",
    "UsageError",
    "audit",
    "certificates",
    "check",
    "cluster",
    "compare",
    "dashboard",
    "demo",
    "evaluate",
    "explore",
    "export",
    "extract",
    "fit",
    "forget",
    "from_embeddings",
    "info",
    "match",
    "models",
    "open",
    "open_audit",
    "open_matches",
    "pipelines",
    "plot",
    "rescore",
    "run",
    "search",
    "similarity",
    "sweep",
]

if TYPE_CHECKING:
    from dfr import plot
    from dfr.verbs.audit import audit
    from dfr.verbs.certificates import certificates
    from dfr.verbs.check import check
    from dfr.verbs.cluster import cluster
    from dfr.verbs.compare import compare
    from dfr.verbs.dashboard import dashboard
    from dfr.verbs.demo import demo
    from dfr.verbs.evaluate import evaluate
    from dfr.verbs.explore import explore
    from dfr.verbs.export import export
    from dfr.verbs.extract import extract
    from dfr.verbs.fit import fit
    from dfr.verbs.forget import forget
    from dfr.verbs.from_embeddings import from_embeddings
    from dfr.verbs.info import info
    from dfr.verbs.match import match
    from dfr.verbs.models import models
    from dfr.verbs.open import open
    from dfr.verbs.open_audit import open_audit
    from dfr.verbs.open_matches import open_matches
    from dfr.verbs.pipelines import pipelines
    from dfr.verbs.rescore import rescore
    from dfr.verbs.run import run
    from dfr.verbs.search import search
    from dfr.verbs.similarity import similarity
    from dfr.verbs.sweep import sweep
else:

    def __getattr__(name: str) -> object:
        # Verbs load on first use, so that `import dfr` and `dfr --help` are quick.
        if name == "plot":
            return import_module("dfr.plot")
        if not name.startswith("_") and find_spec(f"dfr.verbs.{name}"):
            return getattr(import_module(f"dfr.verbs.{name}"), name)
        raise AttributeError(f"module 'dfr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
