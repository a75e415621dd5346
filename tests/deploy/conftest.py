import os
import subprocess
import uuid

import pytest
from support import program, require


@pytest.fixture
def new_host():
    """Makes a network namespace that has only loopback, and returns the prefix that runs a command in it."""
    ip, names = program("ip"), []
    require(os.geteuid() == 0, "root, for network namespaces")

    def make():
        name = f"dfr-{uuid.uuid4().hex[:8]}"
        require(subprocess.run([ip, "netns", "add", name], check=False).returncode == 0, "network namespaces")
        names.append(name)
        subprocess.run([ip, "-n", name, "link", "set", "lo", "up"], check=True)
        return [ip, "netns", "exec", name]

    yield make
    for name in names:
        subprocess.run([ip, "netns", "delete", name], check=True)
