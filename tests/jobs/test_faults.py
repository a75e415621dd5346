import subprocess
import sys

import pytest
from support import REPOSITORY


@pytest.mark.skipif(sys.platform != "linux", reason="finds workers as Linux starts them")
def test_real_kills_end_in_the_undisturbed_result(rendered):
    command = [sys.executable, REPOSITORY / "benchmarks/faults.py", "--source", rendered, "--kills", "3"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("same result") == 3
