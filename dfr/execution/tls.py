"""Keeps one lost TLS connection from breaking the others of its process.

After a broken pipe, Python leaves the error in OpenSSL's queue, where the thread's next read on any
connection finds it (python/cpython#148594). A scheduler would then drop healthy workers and clients.
Importing this file mends that. Dask also runs its text as a preload script, so it imports nothing of dfr.
"""

import ssl
from contextlib import suppress
from typing import Any

from tornado.iostream import IOStream, SSLIOStream

_SPARE_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _close_and_clear_errors(stream: SSLIOStream, exc_info: Any = False) -> None:
    with suppress(ssl.SSLError):
        _SPARE_CONTEXT.set_ciphers("none")  # failing, it empties the queue, for which Python has no call
    IOStream.close(stream, exc_info)


SSLIOStream.close = _close_and_clear_errors  # type: ignore[method-assign,assignment]
