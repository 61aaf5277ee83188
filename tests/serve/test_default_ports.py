import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
IN_OWN_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def test_the_default_upstream_in_a_network_of_its_own():
    if not shutil.which("unshare") or subprocess.run([*IN_OWN_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("it needs unshare, ip, and leave to make a network namespace")
    command = [*IN_OWN_NETWORK, sys.executable, "-m", "pytest", "-q", HERE / "in_namespace.py"]
    environment = os.environ | {"OUTER_NETWORK": str(Path("/proc/self/ns/net").readlink())}
    done = subprocess.run(command, cwd=HERE.parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
