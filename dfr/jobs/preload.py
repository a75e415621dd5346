"""Imported last by the server that local workers are forked from, so that none of them repeats it."""

import gc
import warnings

from numba.core.registry import cpu_target

import dfr.jobs.cluster  # noqa: F401

# A file that Pillow warns about gets a status instead.
warnings.filterwarnings("ignore", module="PIL")
# Numba otherwise does this when each worker first loads a kernel.
cpu_target.target_context.refresh()
# Objects that the collector never visits stay shared between the workers.
gc.freeze()
