"""The command's data sets and splits, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._options import FilePath, Option, as_texts
from ._session import Session


@dataclass(frozen=True, eq=False)
class Data:
    """Samples as they are stored, usually as bytes, with images in PyTorch's shape."""

    x: NDArray[Any]
    y: NDArray[np.int64]
    test: tuple[NDArray[Any], NDArray[np.int64]]
    clients: list[NDArray[np.intp]]
    """Each client's rows of `x` and `y`, in the order that a run has them."""
    classes: int
    class_names: list[str]
    """By label, if the data names its classes."""
    scaling: tuple[float, float]
    """A run's model sees `scaling[0] * x + scaling[1]`."""
    vocabulary: list[str]
    """By token, if the samples are texts."""


def load(dataset: FilePath | None = None, **options: Option) -> Data:
    """A data set, split among clients as a run with the same options and seed splits it."""
    texts = as_texts({**options, "dataset": dataset})
    session = Session()
    loaded = session.wait_for(lambda: _core.load(texts, session, session.stop))

    shape, inputs, labels = loaded["sample_shape"], loaded["inputs"], loaded["labels"]

    def take(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        if len(shape) == 3:  # The library keeps images channels-last.
            x = np.moveaxis(inputs[rows].reshape(-1, *shape[1:], shape[0]), 3, 1)
        else:
            x = inputs[rows].reshape(-1, *shape)
        return x.astype(np.int64) if loaded["vocabulary"] else x, labels[rows].astype(np.int64)

    held, rows = np.unique(loaded["samples"], return_inverse=True)
    return Data(
        *take(held),
        test=take(loaded["test"]),
        clients=np.split(rows, loaded["ends"][:-1]),
        classes=loaded["classes"],
        class_names=loaded["class_names"],
        scaling=loaded["scaling"],
        vocabulary=loaded["vocabulary"],
    )
