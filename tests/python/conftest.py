import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs the `fedengine` command with these options."""

    def run(name, **options):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        program = [sys.executable, "-m", "fedengine", name, *flags]
        return subprocess.run(program, capture_output=True, text=True)

    return run


@pytest.fixture
def blobs():
    """Three classes of 12 numbers, which float16 holds exactly."""
    random = np.random.default_rng(0)
    y = random.integers(3, size=240)
    centres = random.integers(-8, 9, size=(3, 12))
    return (centres[y] + random.integers(-4, 5, size=(240, 12))).astype(np.float32), y
