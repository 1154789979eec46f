"""Ctrl-C, and other threads."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import fedengine
import pytest
from weights import assert_same, weighted_mean

TOY = {"dataset": "toy-images:200", "model": "mlp:16", "device": "cpu", "threads": 2}
# Each client's round would take far longer than ctest waits.
ENDLESS = TOY | {"model": "cnn", "clients": 3, "epochs": 30_000}


@contextmanager
def interrupted():
    """Gives a function that sends Ctrl-C soon, from a thread that needs the GIL to do so."""
    # A shell starts its background jobs with that signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        yield lambda *_: timer.start()
    timer.join()
    signal.signal(signal.SIGINT, before)
    assert threading.active_count() == 1


@pytest.mark.parametrize("options", [{}, {"aggregate": weighted_mean}, {"out": "folder"}])
def test_ctrl_c_ends_a_run_in_the_middle_of_a_client(options):
    wanted = fedengine.run(rounds=1, **TOY).weights
    with interrupted() as soon:
        fedengine.run(on_round=soon, **ENDLESS, **options)
    assert_same(fedengine.run(rounds=1, **TOY).weights, wanted)
    if "out" in options:
        assert '"interrupted"' in Path("folder/run.json").read_text()


def test_ctrl_c_ends_a_models_training_and_leaves_its_weights(blobs):
    model = fedengine.Model("mlp:8", 12, 3)
    before = model.state_dict()
    with interrupted() as soon:
        soon()
        model.train(*blobs, epochs=100_000, batch_size=1)
    assert_same(model.state_dict(), before)


def test_ctrl_c_ends_a_whole_comparison():
    with interrupted() as soon:
        fedengine.compare(seed=[0, 1], on_round=soon, out="folder", **ENDLESS)
    assert len(list(Path("folder").glob("*/metrics.csv"))) == 1


def test_an_interrupted_run_resumes_to_the_same_bytes():
    options = TOY | {"out": "folder", "resume": True}
    with interrupted() as soon:
        fedengine.run(rounds=10**6, on_round=lambda row: row.round != 1 or soon(), **options)
    rounds = len(Path("folder/metrics.csv").read_text().splitlines())
    resumed = fedengine.run(rounds=rounds, **options)
    assert_same(resumed.weights, fedengine.run(rounds=rounds, **TOY).weights)


def test_two_runs_go_on_at_once_in_two_threads():
    both = threading.Barrier(2, timeout=60)

    def run(seed, **more):
        return fedengine.run(rounds=3, seed=seed, **TOY, **more)

    with ThreadPoolExecutor(2) as threads:
        together = list(
            threads.map(
                lambda seed: run(seed, out=f"{seed}", on_round=lambda _: both.wait()), [0, 1]
            )
        )
    for seed, result in enumerate(together):
        assert_same(result.weights, run(seed).weights)


def test_threads_that_share_a_model_take_turns(blobs):
    shared, alone = (fedengine.Model("mlp:8", 12, 3) for _ in range(2))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: shared.train(*blobs, epochs=5), range(6)))
    for _ in range(6):
        alone.train(*blobs, epochs=5)
    assert_same(shared.state_dict(), alone.state_dict())
