"""Work on several photos, one step at a time.

A network or a large matrix that serves one photo after another stays in the processor's cache, which saves a
fifth of the time. The work is written for one photo, as a generator that yields between its steps.
"""

from collections.abc import Generator, Iterable

from dfr.status import ImageError

type Steps[Result] = Generator[None, None, Result]


def in_lockstep[Result](jobs: Iterable[Steps[Result]]) -> list[Result | ImageError]:
    """What each job returns, or the ImageError that it raises."""
    running = dict(enumerate(jobs))
    outcomes: dict[int, Result | ImageError] = {}
    while running:
        for index, job in list(running.items()):
            try:
                next(job)
                continue
            except StopIteration as end:
                outcomes[index] = end.value
            except ImageError as error:
                outcomes[index] = error
            del running[index]
    return [outcomes[index] for index in sorted(outcomes)]


def alone[Result](job: Steps[Result]) -> Result:
    (outcome,) = in_lockstep([job])
    if isinstance(outcome, ImageError):
        raise outcome
    return outcome
