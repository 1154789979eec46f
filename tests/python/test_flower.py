"""examples/flower, deployed as separate processes on this machine."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import fedengine
import pytest
from weights import assert_close

LOOPBACK = Path(__file__).parents[2] / "examples/flower/loopback.py"


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found.append(process.name)
    return found


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Flower needs Python 3.11")
def test_flower_arrives_at_the_simulators_model():
    options = {"dataset": "toy-images:300", "partition": "dirichlet:0.5", "model": "mlp:16"}
    options |= {"clients": 2, "rounds": 2, "lr": 0.05, "seed": 1}
    folder = Path("flower").resolve()
    flags = [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(
        [sys.executable, LOOPBACK, f"--keep={folder}", *flags], stdout=subprocess.PIPE, text=True
    ) as deployment:
        try:
            printed, _ = deployment.communicate(timeout=300)
        finally:
            deployment.terminate()
    assert deployment.returncode == 0

    simulated = fedengine.run(**options)
    assert printed.split()[1::2] == [f"{simulated.accuracy:.2%}"] * 2
    # Flower's mean rounds differently, and nothing else does.
    deployed = fedengine.Model.load(folder / "model.safetensors")
    assert_close(deployed.state_dict(), simulated.weights, 1e-5)

    # A process that has been killed takes a moment to go.
    deadline = time.monotonic() + 5
    while processes_in(folder) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not processes_in(folder)
