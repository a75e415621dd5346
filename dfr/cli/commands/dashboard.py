from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from dfr.cli import options
from dfr.errors import DfrError

HELP = "look at runs in the browser"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="a run, a store, or a folder of runs")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument(
        "--address", default="127.0.0.1", help="beyond loopback, DFR_DASHBOARD_PASSWORD must hold a password"
    )
    options.add_pipeline(parser, default=None)


def run(args: Namespace) -> None:
    if not find_spec("streamlit"):
        raise DfrError('The dashboard needs Streamlit. In dfr\'s folder, run: pip install ".[dashboard]"')
    from dfr_dashboard.server import serve

    serve(**options.pick(args, "folders", "port", "address", "pipeline", "model"))
