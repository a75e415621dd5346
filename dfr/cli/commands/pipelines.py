from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "list the shipped pipelines"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_json(parser)


def run(args: Namespace) -> None:
    table = dfr.pipelines()
    if args.json:
        options.print_json(table.reset_index().to_dict("records"))
        return
    for name, description in table.description.items():
        print(f"{name:<{max(map(len, table.index))}}  {description}")
