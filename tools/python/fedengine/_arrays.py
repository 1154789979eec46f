"""From the arrays that users have to the few kinds that the library reads."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import InputError

Weights: TypeAlias = dict[str, NDArray[np.float32]]
"""A model's tensors, with PyTorch's names, shapes and layouts."""


def whole(name: str, value: Any) -> int:
    """A count that is not one of the command's options. The library checks its range."""
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if abs(number) >= 2**63:
        raise InputError(f"{name} is too large: {number}")
    return number


def _array(name: str, values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # PyTorch's, which may be on a GPU, or of a type NumPy lacks.
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    if np.ma.is_masked(values):
        raise InputError(f"{name}: some values are masked; fill them in first")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    if array.ndim == 0 and array.dtype == object:
        raise InputError(f"{name}: wanted a dense array, got {type(values).__name__}")
    return array


def _cast(name: str, array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    if array.dtype.kind not in "biufO":
        raise InputError(f"{name}: wanted real numbers, got {array.dtype}")
    try:
        # What overflows becomes infinite, and the library then names its sample.
        with np.errstate(over="ignore"):
            return np.require(array, dtype, ["C", "ALIGNED"])
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None


def is_channels_last(sample_shape: Sequence[int]) -> bool:
    """As in an .npz file, the shorter end of an image has its channels."""
    return len(sample_shape) == 3 and sample_shape[2] < sample_shape[0]


def as_inputs(name: str, values: ArrayLike) -> NDArray[Any]:
    array = _array(name, values)
    if is_channels_last(array.shape[1:]):
        array = np.moveaxis(array, 3, 1)
    return _cast(name, array, np.uint8 if array.dtype == np.uint8 else np.float32)


def _is_missing(item: object) -> bool:
    try:
        return item is None or bool(item != item)
    except TypeError:  # pandas' NA is neither equal to itself nor unequal.
        return True


def _names(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Texts as Unicode, and numbers as they are."""
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        if any(map(_is_missing, items)):
            raise InputError(f"{name}: some are missing")
        array = np.array(items).reshape(array.shape)
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array


def _places(name: str, array: NDArray[Any], known: NDArray[Any], fault: str) -> NDArray[np.int64]:
    distinct, places = np.unique(array, return_inverse=True)
    number = {value: place for place, value in enumerate(known.tolist())}
    for value in distinct.tolist():
        if value not in number:
            raise InputError(f"{name}: {value!r} {fault}")
    numbers = np.array([number[value] for value in distinct.tolist()], np.int64)
    return numbers[places].reshape(array.shape)


def as_labels(name: str, values: ArrayLike, class_names: Sequence[str]) -> NDArray[Any]:
    array = _names(name, _array(name, values))
    if array.dtype.kind == "U":
        return _places(name, array, np.array(class_names), "is not the name of a class")
    if array.ndim == 2 and array.shape[1] > 1:
        if not (np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()):
            raise InputError(f"{name}: a row of labels must be one-hot: a 1 among zeros")
        array = array.argmax(axis=1)
    return _cast(name, array, np.int64 if array.dtype.kind in "biu" else np.float32)


def as_weights(what: str, weights: object) -> Weights:
    if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
        raise InputError(f"{what} must be a dict of arrays by name, not {type(weights).__name__}")
    return {
        name: _cast(f"'{name}'", _array(f"'{name}'", values), np.float32)
        for name, values in weights.items()
    }


def as_data(
    x: ArrayLike,
    y: ArrayLike,
    client_ids: ArrayLike | None,
    test: Sequence[ArrayLike] | None,
    classes: int | None,
) -> dict[str, object]:
    """What _core.carry_out() takes for the caller's own data."""
    test_x, test_y, test_ids = (*(test or ()), None, None, None)[:3]
    labels = {
        name: _names(name, _array(name, values))
        for name, values in (("labels", y), ("test_labels", test_y))
        if values is not None
    }
    named = labels["labels"].dtype.kind == "U"
    if any((array.dtype.kind == "U") != named for array in labels.values()):
        raise InputError("labels and test_labels must both be names, or both be numbers")
    class_names = np.unique(np.concatenate([*labels.values()], axis=None)).tolist() if named else []
    # One-hot rows have a column for a class that no sample has, too.
    width = labels["labels"].shape[1] if labels["labels"].ndim == 2 else 1
    data: dict[str, object] = {
        "inputs": as_inputs("inputs", x),
        "test_inputs": None if test_x is None else as_inputs("test_inputs", test_x),
        "classes": whole("classes", classes or (width if width > 1 else 0)),
        "class_names": class_names,
        "client_names": [],
        **dict.fromkeys(["test_labels", "clients", "test_clients"]),
        **{name: as_labels(name, array, class_names) for name, array in labels.items()},
    }
    if client_ids is None:
        if test_ids is not None:
            raise InputError("the test set has clients, so the samples need client_ids")
        return data

    ids = _names("client_ids", _array("client_ids", client_ids))
    if (ids != ids).any():
        raise InputError("client_ids: some are missing")
    known, places = np.unique(ids, return_inverse=True)
    data["clients"] = places.astype(np.int64).reshape(ids.shape)
    data["client_names"] = [str(client) for client in known]
    if test_ids is not None:
        ids = _names("test_clients", _array("test_clients", test_ids))
        data["test_clients"] = _places("test_clients", ids, known, "has no training samples")
    return data
