"""The `dfr` command."""

import argparse
import errno
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from dfr import __version__
from dfr.cli import commands
from dfr.errors import DfrError, UsageError

_FIRST = ("demo", "run", "sweep", "extract", "match", "evaluate", "dashboard", "compare", "search")
_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dfr",
        description="Measure how face recognition holds up as heads turn.",
        epilog="Start with `dfr demo`, then `dfr run PHOTOS --out run`.",
    )
    parser.add_argument("--version", action="version", version=f"dfr {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    found = [module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"]
    for name in sorted(found, key=lambda name: (*_FIRST, name).index(name)):
        module = import_module(f"{commands.__name__}.{name}")
        # `import_` stands for `import`, which cannot name a module.
        subparser = subparsers.add_parser(name.rstrip("_"), help=module.HELP, description=module.HELP)
        module.add_arguments(subparser)
        subparser.set_defaults(_command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when the job finished, 1 when it could not, and 2 for wrong usage."""
    args = build_parser().parse_args(argv)
    if argv is None:
        _own_the_process()
    log = logging.getLogger("dfr")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if "workers" in args:
            from dfr.execution.choice import Execution

            args.workers, args.scheduler = (
                Execution(args.workers, args.scheduler, processes=argv is None),
                None,
            )
        args._command(args)
        sys.stdout.flush()
    except DfrError as error:
        print(f"dfr: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = ". Free some space; the same command then carries on." if full else ""
        print(f"dfr: {error}{remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ndfr: Interrupted. The same command carries on from here.", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        # The S3 client's errors share no base with Python's, and dfr does not import it.
        if not type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp")):
            raise
        print(f"dfr: Remote storage failed: {error}. Check the endpoint and credentials.", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
    return 0


def _own_the_process() -> None:
    from dfr.execution import few_collections  # noqa: F401

    # OpenBLAS's idle threads otherwise spin for a tenth of a second, on the cores that start-up needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
