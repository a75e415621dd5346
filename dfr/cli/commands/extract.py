from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.extraction import add_extraction, extraction_arguments, prepare_extraction

HELP = "turn photos into a signature store; the same command again resumes"


def add_arguments(parser: ArgumentParser) -> None:
    add_extraction(parser, "STORE", "the store to write or bring up to date")


def run(args: Namespace) -> None:
    prepare_extraction(args)
    from dfr.verbs.extract import update_store

    found = dfr.info(update_store(**extraction_arguments(args)))
    if args.json:
        options.print_json(found.to_dict())
    else:
        print(found.outcome())
