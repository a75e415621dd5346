"""`dfr.dashboard`."""

import atexit
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from dfr.errors import DfrError
from dfr.locations import Location


@dataclass
class Dashboard:
    """A running server. It stops with `stop`, at the end of a `with` block, or when Python exits.

    `url` opens it, and holds its token unless it has a password.
    """

    url: str
    process: subprocess.Popen = field(repr=False)

    @property
    def address(self) -> str:
        """The URL without its token, to put a page's path after."""
        return self.url.partition("/?")[0]

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def __enter__(self) -> "Dashboard":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def dashboard(
    *folders: Location,
    port: int | None = None,
    address: str | None = None,
    pipeline: Location | None = None,
    model: Location | None = None,
) -> Dashboard:
    """Start `dfr dashboard` in a process of its own, with the options of that command.

    >>> with dfr.dashboard(run, port=0) as server:
    ...     print(server.url)
    http://127.0.0.1:...
    """
    options = {"port": port, "address": address, "pipeline": pipeline, "model": model}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    command = [sys.executable, "-m", "dfr", "dashboard", *flags, "--", *map(str, folders)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "log")
        with log.open("wb") as file:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        atexit.register(process.terminate)
        while not (found := re.search(r"Dashboard: (\S+) ", log.read_text("utf-8", "replace"))):
            if process.poll() is not None:
                raise DfrError(log.read_text("utf-8", "replace").strip().removeprefix("dfr: "))
            time.sleep(0.05)
    return Dashboard(found[1], process)
