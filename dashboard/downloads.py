"""How long a downloaded file stays at its address.

Streamlit makes the file on a click, and drops it at the second clean-up after that. It cleans up whenever
any page checks its runs, which is too soon with several open pages, and never with none.
"""

import time
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit import runtime
from streamlit.runtime.media_file_manager import MediaFileManager

from dfr.errors import DfrError
from dfr.verbs.explore import Explorer

_SECONDS_TO_FETCH = 10
_clean_up = MediaFileManager.remove_orphaned_files
_made_from: set[Explorer] = set()


def made(make: Callable[[], bytes | str], drawn_from: list[Explorer]) -> bytes | str:
    """A file's contents, unless a run has changed since the page that offers it was drawn."""
    data = make()
    _drop_if_outdated()
    if not all(run.is_current() for run in drawn_from):
        raise DfrError("The run has changed since this page was drawn.")
    _made_from.update(drawn_from)
    return data


def expiring(app: ASGIApp) -> ASGIApp:
    """Give the browser time to fetch a file, but serve none that was made before a run changed."""
    cleaned = time.monotonic()

    def clean_up_seldom(files: MediaFileManager) -> None:
        nonlocal cleaned
        if time.monotonic() - cleaned > _SECONDS_TO_FETCH:
            cleaned = time.monotonic()
            _clean_up(files)

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith("/media/"):
            await run_in_threadpool(_drop_if_outdated)
        await app(scope, receive, send)

    MediaFileManager.remove_orphaned_files = clean_up_seldom  # type: ignore[method-assign, assignment]
    return respond


def _drop_if_outdated() -> None:
    """Delete the files made so far, if a run that one of them came from has changed."""
    if not all(run.is_current() for run in list(_made_from)):
        _made_from.clear()
        for _ in range(2):
            _clean_up(runtime.get_instance().media_file_mgr)
