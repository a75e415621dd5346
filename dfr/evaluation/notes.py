"""What a reader must know before quoting an evaluation's figures."""

from typing import Any

from dfr.evaluation.forecast import forecast_notes
from dfr.evaluation.trials import Trials
from dfr.words import count, printable

NO_LABELS = "they need two labelled people, one of them with two images"
ONE_CLIP = (
    "Frames of one clip are never compared with each other, so add a photo or a second clip of each person."
)
_NAMED_IN_A_NOTE = 10


def notes_on(about: dict[str, Any], trials: Trials | None) -> list[str]:
    found = forecast_notes(about["forecast"]) if about.get("forecast") else []
    if about.get("synthetic"):
        found.append(
            "Synthetic: these are rendered people. The figures do not predict accuracy on real photos."
        )
    for seen in about.get("seen_in_training", ()):
        part = f" ({seen['part']})" if seen.get("part") else ""
        labels = "with" if seen.get("labels") else "without"
        found.append(
            f"Seen in training: the pipeline was fitted on {seen['dataset']}{part}, {labels} labels."
        )
    if vanished := about.get("vanished"):
        names = [
            *map(printable, about["vanished_images"][:_NAMED_IN_A_NOTE]),
            *["..."] * (vanished > _NAMED_IN_A_NOTE),
        ]
        found.append(
            f"Vanished, but still counted: {count(vanished, 'file')} ({', '.join(names)}). "
            "`dfr run --prune` drops them."
        )
    if other := about.get("other_content"):
        found.append(f"In {about['name']}, the bytes of {count(other, 'image')} differ from the first run's.")
    if trials:
        return [*found, *trials.notes, *about.get("benchmark_notes", ())]
    return [*found, f"No accuracy figures: {NO_LABELS}.", *[ONE_CLIP] * bool(about.get("clips"))]
