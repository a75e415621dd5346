"""Imported first by the processes that dfr owns, whose imports make many objects and little garbage."""

import atexit
import gc

gc.set_threshold(20_000)
# Python would otherwise search all of them for cycles on its way out.
atexit.register(gc.freeze)
