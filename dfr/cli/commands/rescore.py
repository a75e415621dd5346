from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "score each probe's candidates again, lifting it with each one's own 3D shape"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("matches", metavar="RESULT", help="a top-k match result, or a run's folder")
    parser.add_argument("--out", required=True, metavar="FILE", help="a table, .csv or .parquet")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that exists")
    parser.add_argument("--top-k", type=options.positive, metavar="K", help="only the first K candidates")
    parser.add_argument("--limit", type=options.positive, metavar="N", help="only the first N probes")
    options.add_pipeline(parser, default=None)
    options.add_cluster(parser)


def run(args: Namespace) -> None:
    from dfr import locations
    from dfr.evaluation.exports import check_table_output, write_export

    out = locations.absolute(args.out)
    check_table_output(out, args.overwrite)
    names = ("top_k", "limit", "pipeline", "model", "workers", "scheduler")
    table = dfr.rescore(args.matches, **options.pick(args, *names))
    write_export(dfr.open_matches(args.matches).encoding["source"], table, out, overwrite=args.overwrite)
    print(f"{args.out} holds {len(table):,} candidates of {table.probe.nunique():,} probes.")
    if "dfr_selection" in table and len(table):
        print(table["dfr_selection"].iloc[0])
    if probes := table.attrs["labelled_probes"]:
        mated = table[(table.probe_subject == table.gallery_subject) & (table.probe_subject != "")]
        before, after = (mated.first_rank == 0).sum(), (mated.dropna(subset="score")["rank"] == 0).sum()
        print(f"The best candidate is the right person for {after:,} of {probes:,}; before, for {before:,}.")
