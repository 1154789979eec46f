"""Runs on the caller's own arrays."""

import csv
from pathlib import Path

import fedengine
import numpy as np
import pytest
from fedengine import InputError
from weights import assert_same

QUICK = {"model": "mlp:8", "rounds": 1, "device": "cpu", "threads": 1}


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_arrays_are_read_as_the_command_reads_them_from_a_file(command, dtype):
    random = np.random.default_rng(1)
    x = random.integers(256, size=(90, 6, 5, 3)).astype(dtype)
    y = random.integers(4, size=90)
    np.savez("own.npz", x=x, y=y)
    assert command("run", dataset="own.npz", out="theirs", **QUICK).returncode == 0
    wanted = fedengine.Model.load("theirs/model.safetensors").state_dict()
    assert_same(fedengine.run(x, y, **QUICK).weights, wanted)
    assert_same(fedengine.run(x.transpose(0, 3, 1, 2), y, **QUICK).weights, wanted)


def test_the_type_order_and_strides_of_arrays_make_no_difference(blobs):
    x, y = blobs
    wanted = fedengine.run(x, y, **QUICK).weights
    for inputs in [
        *(x.astype(dtype) for dtype in ["f2", "f8", ">f4", "g", "i1", ">i2", "i8", object]),
        np.asfortranarray(x),
        np.repeat(x, 2, axis=1)[:, ::2],
        x[::-1].copy()[::-1],
        unaligned(x),
        np.ma.masked_invalid(x),
        x.tolist(),
    ]:
        assert_same(fedengine.run(inputs, y, **QUICK).weights, wanted)
    names = np.array(["ant", "bee", "cat"])[y]
    for labels in [
        *(y.astype(dtype) for dtype in ["u1", "u8", ">i4", "f8", object]),
        *(names.astype(dtype) for dtype in ["U", "S", object, "T"]),
        y[:, None],
        np.eye(3)[y],
        y.tolist(),
    ]:
        assert_same(fedengine.run(x, labels, **QUICK).weights, wanted)
    assert_same(
        fedengine.run(x > 0, y > 0, **QUICK).weights,
        fedengine.run(1.0 * (x > 0), 1 * (y > 0), **QUICK).weights,
    )


def test_named_classes_stay_with_the_model(blobs):
    x, y = blobs
    names = np.array(["zebra", "bee", "é"])[y]
    model = fedengine.run(x, names, **QUICK | {"rounds": 10, "lr": 0.2}).model()
    assert model.class_names == ["bee", "zebra", "é"]
    assert (np.array(model.class_names)[model.predict(x)] == names).all()
    assert model.evaluate(x, names).accuracy == 1


@pytest.mark.parametrize("ids", [["north", "south", "east"], [-5, 10**12, 7]])
def test_each_sample_may_name_its_client(blobs, ids):
    x, y = blobs
    owners = np.repeat(ids, [100, 60, 40])
    test = (x[200:], y[200:], np.repeat(ids, [5, 15, 20]))
    fedengine.run(x[:200], y[:200], client_ids=owners, test=test, out="folder", **QUICK)
    with Path("folder/clients.csv").open() as file:
        rows = {
            row["client"].lstrip("'"): (row["train_samples"], row["test_samples"])
            for row in csv.DictReader(file)
        }
    assert rows == dict(zip(map(str, ids), [("100", "5"), ("60", "15"), ("40", "20")], strict=True))


def test_a_resumed_run_needs_the_same_arrays(blobs):
    x, y = blobs
    fedengine.run(x, y, out="folder", **QUICK)
    longer = QUICK | {"rounds": 2}
    with pytest.raises(InputError, match=r"cannot resume: the .* changed"):
        fedengine.run(x + 1, y, out="folder", resume=True, **longer)
    resumed = fedengine.run(x, y, out="folder", resume=True, **longer)
    assert_same(resumed.weights, fedengine.run(x, y, **longer).weights)


def test_a_loaded_data_set_is_the_one_that_runs():
    options = {"partition": "dirichlet:0.5", "clients": 3, "seed": 2}
    data = fedengine.load("toy-images:100", **options)
    assert (data.x.shape, data.x.dtype, data.classes) == ((100, 1, 28, 28), np.uint8, 10)
    assert sorted(np.concatenate(data.clients)) == list(range(100))
    assert_same(
        fedengine.run(data.x, data.y, test=data.test, **options, **QUICK).weights,
        fedengine.run(dataset="toy-images:100", **options, **QUICK).weights,
    )


def test_colour_images_are_loaded_in_pytorchs_shape():
    x = np.random.default_rng(0).integers(256, size=(20, 6, 5, 3), dtype=np.uint8)
    np.savez("own.npz", x_train=x, y_train=np.arange(20) % 2, x_test=x[:2], y_test=[0, 1])
    assert np.array_equal(fedengine.load("own.npz").x, x.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"y": None}, "both x and y"),
        (lambda x, y: {"x": "mnist", "y": None}, "dataset="),
        (lambda x, y: {"y": y[:-1]}, "labels: wanted one for each of the 240"),
        (lambda x, y: {"x": x[:0], "y": y[:0]}, "no samples"),
        (lambda x, y: {"x": np.where(np.arange(240)[:, None] == 7, np.nan, x)}, "sample 7"),
        (lambda x, y: {"x": x.astype(float) * 1e300}, "sample 0"),
        (lambda x, y: {"x": x * 1j}, "real numbers"),
        (lambda x, y: {"x": x.astype(str)}, "real numbers"),
        (lambda x, y: {"x": [[1, 2], [3]]}, "inputs: "),
        (lambda x, y: {"x": {"a": x}}, "dense array"),
        (lambda x, y: {"x": np.ma.masked_less(x, 0)}, "masked"),
        (lambda x, y: {"x": x.reshape(240, 2, 2, 3, 1, 1, 1, 1)}, "axes"),
        (lambda x, y: {"y": y - 1}, "whole number from 0"),
        (lambda x, y: {"y": y + 0.5}, "whole number from 0"),
        (lambda x, y: {"y": ["a", "b", None] * 80}, "missing"),
        (lambda x, y: {"y": np.ones((240, 3))}, "one-hot"),
        (lambda x, y: {"classes": 2}, "from 0 to 1"),
        (lambda x, y: {"classes": 3.5}, "whole number"),
        (lambda x, y: {"client_ids": y[1:]}, "clients: wanted one for each"),
        (lambda x, y: {"client_ids": y * np.nan}, "missing"),
        (lambda x, y: {"client_ids": y, "test": (x, y, y + 1)}, "3 has no training samples"),
        (lambda x, y: {"test": (x, y, y)}, "need client_ids"),
        (lambda x, y: {"test": (x[:, 1:], y)}, "test_inputs"),
        (lambda x, y: {"test": (x, y.astype(str))}, "both be names"),
        (lambda x, y: {"test": x}, r"must be \(x, y\)"),
        (lambda x, y: {"test": "file.npz"}, "not for arrays"),
        (lambda x, y: {"regression": True}, "not for arrays"),
        (lambda x, y: {"dataset": "parity"}, "not both"),
    ],
)
def test_bad_arrays_are_refused(blobs, change, message):
    x, y = blobs
    with pytest.raises(InputError, match=message):
        fedengine.run(**{"x": x, "y": y} | change(x, y), **QUICK)
