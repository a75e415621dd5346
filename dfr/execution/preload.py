"""Imported last by the server that local workers are forked from, so that none of them repeats it."""

import gc
import warnings

from dfr.compiled import start_numba

# A file that Pillow warns about gets a status instead.
warnings.filterwarnings("ignore", module="PIL")
start_numba()
# Objects that the collector never visits stay shared between the workers.
gc.freeze()
