import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

import dfr
from dfr.cli import options
from dfr.cli.extraction import prepare_extraction, print_run

HELP = "`dfr run` on rendered people; needs no data"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="dfr-demo", metavar="DIR", help="default: dfr-demo")
    parser.add_argument("--people", type=options.positive, default=12, metavar="N", help="default: 12")
    options.add_pipeline(parser)
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    prepare_extraction(args)
    print_run(
        dfr.demo(**options.pick(args, "out", "people", "pipeline", "model", "workers", "scheduler")), args
    )
    if not args.json:
        print(_how_to_open_dashboard(args.out))


def _how_to_open_dashboard(folder: str) -> str:
    """Commands to paste, also where dfr's environment is not activated, as after `make demo`."""
    scripts, found = sysconfig.get_path("scripts"), shutil.which("dfr")
    program = ["dfr"] if found and Path(found).parent == Path(scripts) else [sys.executable, "-m", "dfr"]
    install = [sys.executable, "-m", "pip", "install", ".[dashboard]"]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    first = (
        "" if find_spec("streamlit") else f"To install the dashboard, in your clone of dfr: {join(install)}\n"
    )
    return f"{first}To open the dashboard: {join([*program, 'dashboard', folder])}"
