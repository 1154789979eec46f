"""What the server and the clients do alike."""

from typing import Any

import fedengine
import numpy as np
from flwr.app import Array, ArrayRecord, Context
from numpy.typing import NDArray


def read_samples(path: object) -> tuple[NDArray[Any], NDArray[Any]]:
    with np.load(str(path)) as file:
        return file["x"], file["y"]


def make_model(context: Context, x: NDArray[Any]) -> fedengine.Model:
    config = context.run_config
    return fedengine.Model(
        str(config["model"]),
        x.shape[1:],
        int(config["classes"]),
        dtype=x.dtype,
        seed=config["seed"],
    )


def to_record(weights: fedengine.Weights) -> ArrayRecord:
    return ArrayRecord({name: Array(values) for name, values in weights.items()})


def to_weights(record: ArrayRecord) -> fedengine.Weights:
    return {name: array.numpy() for name, array in record.items()}
