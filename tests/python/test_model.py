"""One model in the caller's hands."""

import fedengine
import numpy as np
import pytest
from fedengine import DivergedError, InputError, Model, Notice
from weights import assert_close, assert_same, weighted_mean


@pytest.fixture
def model():
    return Model("mlp:8", 12, 3, device="cpu")


def forward(weights, x):
    hidden = np.maximum(x @ weights["fc1.weight"].T + weights["fc1.bias"], 0)
    logits = hidden @ weights["fc2.weight"].T + weights["fc2.bias"]
    return hidden, logits, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def test_it_predicts_and_scores_as_numpy_does_with_its_weights(model, blobs):
    x, y = blobs
    _, logits, chances = forward(model.state_dict(), x.astype(float))
    np.testing.assert_allclose(model.logits(x), logits, atol=1e-5, equal_nan=False)
    assert np.array_equal(model.predict(x), logits.argmax(1))
    loss, accuracy = model.evaluate(x, y)
    assert loss == pytest.approx(-np.log(chances[np.arange(len(y)), y]).mean())
    assert accuracy == (logits.argmax(1) == y).mean()


def test_a_step_follows_the_gradient(model, blobs):
    x, y = blobs
    before = model.state_dict()
    hidden, _, chances = forward(before, x.astype(float))
    at_logits = (chances - np.eye(3)[y]) / len(y)
    at_hidden = at_logits @ before["fc2.weight"] * (hidden > 0)
    gradients = [at_hidden.T @ x, at_hidden.sum(0), at_logits.T @ hidden, at_logits.sum(0)]
    assert model.train(x, y, batch_size="full", lr=0.1).samples == len(y)
    wanted = {name: before[name] - 0.1 * step for name, step in zip(before, gradients, strict=True)}
    assert_close(model.state_dict(), wanted, 1e-6)


@pytest.mark.parametrize(
    ("dataset", "name"), [("toy-images:90", "small-cnn"), ("toy-texts:90", "lstm:4:4")]
)
def test_a_client_trains_to_the_bytes_that_it_does_in_a_run(dataset, name):
    split = {"partition": "dirichlet:1", "clients": 2, "seed": 4}
    training = {"epochs": 2, "lr": 0.05, "momentum": 0.5, "batch_size": 7}
    rounds = []

    def record(weights, sizes, start):
        rounds.append((start, weights))
        return weighted_mean(weights, sizes, start)

    fedengine.run(
        dataset=dataset, model=name, rounds=2, aggregate=record, device="cpu", **split, **training
    )
    data = fedengine.load(dataset, **split)
    model = Model(
        name,
        data.x.shape[1:],
        data.classes,
        dtype=data.x.dtype,
        vocabulary=len(data.vocabulary),
        seed=4,
        device="cpu",
    )
    assert_same(model.state_dict(), rounds[0][0])
    start, sent = rounds[1]
    for client, rows in enumerate(data.clients):
        model.load_state_dict(start)
        model.train(data.x[rows], data.y[rows], round=2, client=client, **training)
        assert_same(model.state_dict(), sent[client])


def test_a_kept_optimiser_gives_central_training(model, blobs):
    x, y = blobs
    for _ in range(3):
        model.train(x, y, optimizer="adam", keep_optimizer=True)
    options = {"model": "mlp:8", "normalize": "none", "optimizer": "adam", "device": "cpu"}
    assert_same(model.state_dict(), fedengine.train(x, y, test=blobs, epochs=3, **options).weights)


def test_weights_are_copies_and_survive_a_file(model, blobs):
    weights = model.state_dict()
    assert all(array.flags.c_contiguous and array.flags.writeable for array in weights.values())
    weights["fc1.bias"] += 1
    assert not np.array_equal(model.state_dict()["fc1.bias"], weights["fc1.bias"])

    given = {name: np.asfortranarray(array, float) for name, array in weights.items()}
    model.load_state_dict(given | {"bn.num_batches_tracked": np.array(3)})
    model.save("saved")
    loaded = Model.load("saved")
    assert_same(loaded.state_dict(), weights)
    assert (loaded.name, loaded.sample_shape, loaded.classes) == (model.name, (12,), 3)
    assert_same(fedengine.run(*blobs, model="mlp:8", init="saved", rounds=0).weights, weights)


def test_a_runs_model_scores_as_the_run_did():
    result = fedengine.run(dataset="toy-images:100", model="mlp:8", rounds=1, device="cpu")
    loss, accuracy = result.model(device="cpu").evaluate(*fedengine.load("toy-images:100").test)
    assert (loss, accuracy) == (pytest.approx(result.metrics[-1].test_loss), result.accuracy)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda m, x, y: m.train(x, y, lr=1e6), DivergedError, "lower learning rate"),
        (lambda m, x, y: m.train(x, y, rounds=2), InputError, "no option 'rounds'"),
        (lambda m, x, y: m.train(x, y, epochs=0), InputError, "epochs"),
        (lambda m, x, y: m.train(x), InputError, "no labels"),
        (lambda m, x, y: m.train(x, y + 1), InputError, "from 0 to 2"),
        (lambda m, x, y: m.train(x, y.astype(str)), InputError, "not the name of a class"),
        (lambda m, x, y: m.predict(x[0]), InputError, r"the model's are \[12\]"),
        (lambda m, x, y: m.predict(np.ones((2, 12), np.uint8)), InputError, "made for float32"),
        (lambda m, x, y: m.load_state_dict({}), InputError, "no tensor 'fc1.weight'"),
        (lambda m, x, y: m.load_state_dict([x]), InputError, "not list"),
        (lambda m, x, y: m.save("no/such/folder"), (InputError, OSError), "no/such/folder"),
        (lambda m, x, y: Model.load("missing"), InputError, "missing"),
        (lambda m, x, y: Model("cnm", 12, 3), InputError, "did you mean 'cnn'"),
        (lambda m, x, y: Model("mlp", (3, 0), 3), InputError, "a sample has"),
        (lambda m, x, y: Model("mlp", 12, 3, lr=1), InputError, "no option 'lr'"),
    ],
)
def test_misuse_is_named_and_changes_nothing(model, blobs, misuse, error, message):
    before = model.state_dict()
    with pytest.raises(error, match=message):
        misuse(model, *blobs)
    assert_same(model.state_dict(), before)


def test_an_option_without_effect_is_a_warning(model, blobs):
    with pytest.warns(Notice, match="momentum"):
        model.train(*blobs, optimizer="adam", momentum=0.9)
