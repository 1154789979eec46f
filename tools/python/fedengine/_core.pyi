import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Texts: TypeAlias = dict[str, bytes | list[bytes]]
_Weights: TypeAlias = dict[str, NDArray[np.float32]]

version: str

@final
class Stop:
    def ask(self) -> None: ...

def carry_out(
    command: str,
    options: _Texts,
    resume: bool,
    data: dict[str, object] | None,
    listener: object,
    stop: Stop,
) -> None: ...
def load(options: _Texts, listener: object, stop: Stop, /) -> dict[str, Any]: ...
def save(path: _Path, weights: _Weights, metadata: Mapping[str, str], /) -> None: ...

@final
class Model:
    @staticmethod
    def build(
        options: _Texts,
        sample_shape: Sequence[int],
        classes: int,
        bytes: bool,
        scaling: tuple[float, float] | None,
        vocabulary: int,
        next_token: bool,
    ) -> Model: ...
    @staticmethod
    def load(path: _Path, options: _Texts, /) -> Model: ...
    def describe(self) -> dict[str, Any]: ...
    def train(
        self,
        inputs: NDArray[Any],
        labels: NDArray[Any] | None,
        options: _Texts,
        keep_optimizer: bool,
        round: int,
        client: int,
    ) -> tuple[float, int, list[str]]: ...
    def evaluate(
        self, inputs: NDArray[Any], labels: NDArray[Any] | None
    ) -> tuple[float, float | None]: ...
    def logits(self, inputs: NDArray[Any], /) -> NDArray[np.float32]: ...
    def predict(self, inputs: NDArray[Any], /) -> NDArray[np.int32]: ...
    def weights(self) -> _Weights: ...
    def set_weights(self, weights: _Weights, /) -> None: ...
    def save(self, path: _Path, /) -> None: ...
