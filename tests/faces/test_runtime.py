"""The inference runtime in a new process."""

import subprocess
import sys

FIRST_READ_ON_FOUR_THREADS = """
import threading
from concurrent.futures import ThreadPoolExecutor

from dfr.faces.downloads import SHORT_RANGE, load_networks
from dfr.faces.runtime import read_model

model = read_model(load_networks()[SHORT_RANGE], ".tflite")
constant = next(node for node in model.get_ops() if node.get_type_name() == "Constant")
together = threading.Barrier(4)
with ThreadPoolExecutor(4) as threads:
    print(*threads.map(lambda _: (together.wait(), constant.get_data().size)[1], range(4)))
"""


def test_threads_that_read_their_first_weights_together_do_not_deadlock():
    for _ in range(6):  # it is a race
        sizes = subprocess.check_output(
            [sys.executable, "-c", FIRST_READ_ON_FOUR_THREADS], timeout=120
        ).split()
        assert sizes == sizes[:1] * 4
