from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.extraction import add_extraction, choices_of, prepare_extraction

HELP = "turn photos into a signature store; the same command again resumes"


def add_arguments(parser: ArgumentParser) -> None:
    add_extraction(parser, "STORE", "the store to write or bring up to date")
    options.add_pipeline(parser, default=None)


def run(args: Namespace) -> None:
    prepare_extraction(args)
    # The function would also open the store, and xarray takes longer to import than a few photos to read.
    from dfr.jobs.extract.job import Target, extract_stores
    from dfr.jobs.extract.plan import Choices

    target = Target(args.out, args.pipeline, args.model)
    found = dfr.info(*extract_stores(args.source, [target], Choices(**choices_of(args)), args.workers))
    if args.json:
        options.print_json(found.to_dict())
    else:
        print(found.outcome())
