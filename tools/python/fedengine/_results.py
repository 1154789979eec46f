"""What a run gives back."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import _core
from ._arrays import Weights, as_weights
from ._model import Model
from ._options import FilePath, Option


@dataclass(frozen=True)
class Metrics:
    """One round's row of metrics.csv, or one epoch's. What was not measured is None."""

    round: int
    train_loss: float | None
    test_loss: float | None
    test_accuracy: float | None
    samples: int
    bytes_up: int
    bytes_down: int
    seconds: float
    participants: int
    personal_accuracy: float | None
    client_deviation: float | None
    client_p10: float | None
    epsilon: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One run's metrics and its last global model."""

    label: str
    """What tells it from the other runs of a comparison, such as "moon, lr 0.1"."""
    metrics: list[Metrics]
    """From round 0, which scores the initial model."""
    weights: Weights
    personal: dict[str, Weights]
    """Under a personalised algorithm, the tensors that are each client's own."""
    options: dict[str, str | float]
    """Every option, with what was left to the data as it turned out."""
    notes: list[str]
    """What the command says before it trains: the device, the data, what was held out."""
    stopped: str | None
    """None if it reached its end, and otherwise "interrupted", "diverged" or "failed"."""
    folder: Path | None
    _metadata: dict[str, str]

    @property
    def accuracy(self) -> float | None:
        """The global model's test accuracy, from 0 to 1, when it was last scored."""
        scores = (row.test_accuracy for row in reversed(self.metrics))
        return next((score for score in scores if score is not None), None)

    def save(self, path: FilePath) -> None:
        """Writes the weights as the command's model.safetensors."""
        _core.save(path, as_weights("weights", self.weights), self._metadata)

    def model(self, **options: Option) -> Model:
        """The global model, to predict with or to train further. Model.load() has the options."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.safetensors"))
            return Model.load(path, **options)

    def __repr__(self) -> str:
        period = "round" if "rounds" in self.options else "epoch"
        facts = [f"{period} {self.metrics[-1].round}"] if self.metrics else []
        if self.accuracy is not None:
            facts.append(f"accuracy {self.accuracy:.2%}")
        if self.stopped:
            facts.append(self.stopped)
        return f"<Result {self.label}: {', '.join(facts)}>"
