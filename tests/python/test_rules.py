"""A server's aggregation rule in Python."""

import threading

import fedengine
import numpy as np
import pytest
from fedengine import DivergedError, InputError
from weights import assert_close, assert_same, weighted_mean

SKEWED = {"dataset": "toy-images:200", "partition": "dirichlet:0.5", "clients": 5}
TOY = SKEWED | {"model": "mlp:16", "rounds": 2, "device": "cpu", "threads": 2}


@pytest.mark.parametrize("options", [{}, {"model": "lenet", "clients_per_round": 3}])
def test_a_weighted_mean_is_fedavg(options):
    ours = fedengine.run(aggregate=weighted_mean, **TOY | options)
    fedavg = fedengine.run(**TOY | options)
    assert_close(ours.weights, fedavg.weights, 1e-6)
    for got, wanted in zip(ours.metrics, fedavg.metrics, strict=True):
        assert (got.bytes_up, got.bytes_down) == (wanted.bytes_up, wanted.bytes_down)


def test_a_median_meets_the_same_faulty_clients_as_the_built_in_one():
    def median(weights, _sizes, model):
        return {name: np.median([own[name] for own in weights], 0) for name in model}

    options = TOY | {"faulty": 0.4, "fault_scale": 5}
    wanted = fedengine.run(aggregate="median", **options).weights
    assert_close(fedengine.run(aggregate=median, **options).weights, wanted, 1e-6)


def test_the_rule_gets_its_own_copies_in_the_clients_order_on_the_callers_thread():
    calls = []

    def first_client(weights, sizes, model):
        calls.append((threading.current_thread(), list(sizes), model, weights[0]))
        return weights[0]

    result = fedengine.run(aggregate=first_client, **TOY)
    threads, sizes, models, answers = zip(*calls, strict=True)
    assert threads == (threading.current_thread(),) * 2
    assert sizes[0] == [len(rows) for rows in fedengine.load(**SKEWED).clients]
    assert_same(models[0], fedengine.run(**TOY | {"rounds": 0}).weights)
    assert_same(models[1], answers[0])
    assert_same(result.weights, answers[1])


@pytest.mark.parametrize("out", [None, "folder"])
def test_its_exception_reaches_the_caller(out):
    error = KeyError("mine")

    def rule(*_):
        raise error

    with pytest.raises(KeyError) as caught:
        fedengine.run(aggregate=rule, out=out, **TOY)
    assert caught.value is error


@pytest.mark.parametrize("out", [None, "folder"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model: None, "must be a dict of arrays by name, not NoneType"),
        (lambda model: {}, "round 1: the aggregation rule .* no tensor 'fc1.weight'"),
        (lambda model: model | {"fc3.bias": [1]}, "the model has no tensor 'fc3.bias'"),
        (lambda model: model | {"fc2.weight": model["fc2.weight"].T}, r"'fc2.weight' .*\[16, 10\]"),
        (lambda model: model | {"fc2.bias": 0}, "'fc2.bias' is float32"),
        (lambda model: model | {"fc2.bias": []}, "'fc2.bias' is empty"),
        (lambda model: model | {"fc2.bias": np.full(10, np.nan)}, "'fc2.bias' has a NaN"),
    ],
)
def test_a_wrong_answer_is_named(spoil, message, out):
    with pytest.raises(InputError, match=message):
        fedengine.run(aggregate=lambda _weights, _sizes, model: spoil(model), out=out, **TOY)


def test_a_client_that_runs_away_is_not_blamed_on_the_rule():
    with pytest.raises(DivergedError, match="client"):
        fedengine.run(aggregate=weighted_mean, lr=1e6, epochs=5, **TOY)


@pytest.mark.parametrize(
    ("options", "message"), [({"algorithm": "moon"}, "must be fedavg"), ({"dp_clip": 1}, "privacy")]
)
def test_what_a_rule_cannot_honour_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fedengine.run(aggregate=weighted_mean, **TOY | options)
