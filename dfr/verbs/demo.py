"""`dfr.demo`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dfr import locations
from dfr.datasets.synthetic import render_people
from dfr.errors import UsageError
from dfr.execution.choice import Execution
from dfr.jobs.extract.plan import Choices
from dfr.keywords import ExtractionOptions, PipelineLike
from dfr.store.output import claim_empty_folder, contents
from dfr.verbs.run import run_in

if TYPE_CHECKING:
    from dfr.evaluation.result import Evaluation


def demo(
    out: locations.Location = "dfr-demo",
    *,
    people: int = 12,
    pipeline: PipelineLike | None = None,
    model: locations.Location | None = None,
    protocol: locations.Location | None = None,
    top_k: int = 10,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractionOptions],
) -> "Evaluation":
    """Render people who do not exist into `out/photos`, and call `dfr.run` on those files.

    >>> dfr.demo("demo", people=2, top_k=0).protocol
    'frontal-gallery'
    """
    folder = locations.absolute(out)
    if locations.is_remote(folder):
        raise UsageError("The demo writes to a local folder.")
    photos = Path(folder, "photos")
    rendered = [name for name in contents(str(photos)) if name != "manifest.csv"]
    if not rendered or not all(name.startswith("synthetic-") for name in rendered):
        claim_empty_folder(folder, shared=options.get("shared", False))
    if len(rendered) != people or not (photos / "manifest.csv").exists():
        logging.getLogger("dfr").info("Rendering %s people who do not exist, into %s", people, photos)
        render_people(photos, people=people)
    choices = Choices.of({"prune": True, "upgrade": True, **options})
    execution = Execution.of(workers, scheduler)
    return run_in({folder: (pipeline, model)}, photos / "manifest.csv", choices, execution, protocol, top_k)[
        0
    ]
