"""One model in the caller's hands."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arrays import Weights, as_inputs, as_labels, as_weights, is_channels_last, whole
from ._options import FilePath, Option, as_texts
from ._session import warn


class Trained(NamedTuple):
    loss: float
    """The mean, as the batches were trained on."""
    samples: int
    """Counting each epoch."""


class Evaluation(NamedTuple):
    loss: float
    accuracy: float | None
    """From 0 to 1, if the model classifies."""


class Model:
    """A model that trains in the simulator's own loop, as a real client's does.

    Args:
        model: As the option of that name: "cnn", "mlp:200:200", or a TOML file of layers.
        sample_shape: Of one sample, such as `x.shape[1:]`.
        dtype: The samples'. Bytes are scaled from -1 to 1, and other numbers stay as they are.
        scaling: In the place of that, the model sees `scaling[0] * x + scaling[1]`.
        vocabulary: If positive, a sample is a text: tokens below this number, then zeros.
        next_token: Whether a text's label is the token that follows it.
        options: The command's `seed`, `device`, `threads`, `projection` and the like.
    """

    name: str
    sample_shape: tuple[int, ...]
    classes: int
    class_names: list[str]
    """By class, if the data that it was trained on named them."""
    dtype: np.dtype[Any]
    device: str

    def __init__(
        self,
        model: FilePath,
        sample_shape: Sequence[int] | int,
        classes: int,
        *,
        dtype: DTypeLike = np.float32,
        scaling: tuple[float, float] | None = None,
        vocabulary: int = 0,
        next_token: bool = False,
        **options: Option,
    ) -> None:
        sizes = sample_shape if isinstance(sample_shape, Sequence) else [sample_shape]
        shape = [whole("sample_shape", size) for size in sizes]
        built = _core.Model.build(
            as_texts({**options, "model": model}),
            [shape[2], *shape[:2]] if is_channels_last(shape) else shape,
            whole("classes", classes),
            np.dtype(dtype) == np.uint8,
            scaling,
            whole("vocabulary", vocabulary),
            bool(next_token),
        )
        self._adopt(built)

    @classmethod
    def load(cls, path: FilePath, **options: Option) -> "Model":
        """From a run's model.safetensors, or from save(). The options are `seed`, for training,
        and the machine's: `device`, `threads`, `precision` and `conv`."""
        model = cls.__new__(cls)
        model._adopt(_core.Model.load(path, as_texts(options)))
        return model

    def train(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        keep_optimizer: bool = False,
        round: int | None = None,
        client: int = 0,
        **options: Option,
    ) -> Trained:
        """Trains on these samples. Only a model that rebuilds its input needs no `y`.

        Args:
            keep_optimizer: The optimiser carries on from the last call that asked for this too.
                Otherwise it starts afresh, as a client's does in each round.
            round, client: With the seed, these make the batches those of that client in that round
                of a run. By default the round is the one after the last call's.
            options: The command's `epochs`, `steps`, `batch_size`, `optimizer`, `lr`, `momentum`,
                `augment`, `fedprox_mu` and the like.

        Raises:
            DivergedError: Training ran away. The weights are then as they were.
        """
        loss, samples, notices = self._core.train(
            as_inputs("inputs", x),
            self._labels(y),
            as_texts(options),
            bool(keep_optimizer),
            whole("round", round or 0),
            whole("client", client),
        )
        for notice in notices:
            warn(notice)
        return Trained(loss, samples)

    def evaluate(self, x: ArrayLike, y: ArrayLike | None = None) -> Evaluation:
        return Evaluation(*self._core.evaluate(as_inputs("inputs", x), self._labels(y)))

    def logits(self, x: ArrayLike) -> NDArray[np.float32]:
        """[samples, classes], in evaluation mode."""
        return self._core.logits(as_inputs("inputs", x))

    def predict(self, x: ArrayLike) -> NDArray[np.int64]:
        """The number of each sample's class, which is its place in any `class_names`."""
        return self._core.predict(as_inputs("inputs", x)).astype(np.int64)

    def state_dict(self) -> Weights:
        """A copy of the weights, and of any running statistics."""
        return self._core.weights()

    def load_state_dict(self, weights: Mapping[str, ArrayLike]) -> None:
        """Needs every tensor, finite and in its shape. They may be PyTorch's own."""
        self._core.set_weights(as_weights("the weights", weights))

    def save(self, path: FilePath) -> None:
        """As safetensors, for load(), the option `init`, and PyTorch."""
        self._core.save(path)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.dtype} {self.sample_shape} to {self.classes} classes>"

    def _adopt(self, core: _core.Model) -> None:
        self._core = core
        facts = core.describe()
        self.name, self.device = facts["name"], facts["device"]
        self.classes, self.class_names = facts["classes"], facts["class_names"]
        self.sample_shape, self.dtype = tuple(facts["sample_shape"]), np.dtype(facts["dtype"])

    def _labels(self, y: ArrayLike | None) -> NDArray[Any] | None:
        return None if y is None else as_labels("labels", y, self.class_names)
