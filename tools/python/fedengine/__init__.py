"""A fast simulator of federated learning, and the deep learning engine under it.

    result = fedengine.run(algorithm="moon", partition="dirichlet:0.5", rounds=20)
    result = fedengine.run(x, y, client_ids=hospital, rounds=20)

The keywords are the options of `fedengine run --help`, with underscores.
"""

from ._arrays import Weights
from ._core import version as __version__
from ._data import Data, load
from ._errors import DivergedError, InputError, Notice
from ._model import Evaluation, Model, Trained
from ._options import Option
from ._results import Metrics, Result
from ._runs import Rule, compare, run, train

__all__ = [
    "Data",
    "DivergedError",
    "Evaluation",
    "InputError",
    "Metrics",
    "Model",
    "Notice",
    "Option",
    "Result",
    "Rule",
    "Trained",
    "Weights",
    "__version__",
    "compare",
    "load",
    "run",
    "train",
]
