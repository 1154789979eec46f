"""The commands `run`, `train` and `compare`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import Weights, as_data, as_weights
from ._errors import InputError
from ._options import FilePath, Option, Options, as_texts
from ._results import Metrics, Result
from ._session import Session, warn

Rule: TypeAlias = Callable[[list[Weights], NDArray[np.int64], Weights], Mapping[str, ArrayLike]]
"""From the clients' weights, their sizes and the global model, to the next global model."""
OnRound: TypeAlias = Callable[[Metrics], object]
TestArrays: TypeAlias = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike]


def run(
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    client_ids: ArrayLike | None = None,
    test: TestArrays | FilePath | None = None,
    classes: int | None = None,
    aggregate: Rule | str | None = None,
    on_round: OnRound | None = None,
    config: FilePath | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    **options: Option,
) -> Result:
    """Runs one federated experiment, as `fedengine run` does with the same options.

    Args:
        x, y: Samples and their labels, in the place of the option `dataset`.
        client_ids: The client of each sample, as numbers or names. Without it they are split by
            the option `partition`.
        test: With arrays, (x, y) or (x, y, client_ids). Without it a fifth is held out.
        classes: With arrays, if the last classes may have no samples.
        aggregate: A built-in rule's name, or a Rule in the place of FedAvg's mean.
        on_round: Called with each round's Metrics. Returning False stops the run there.
        config: A TOML file of options. The keywords win.
        out: A folder for the command's files. Without it nothing is written.
        resume: Whether to go on from the last checkpoint in `out`.

    Raises:
        InputError: An option, an array or a file is wrong.
        DivergedError: Training ran away.
    """
    options = {**options, "config": config, "out": out}
    return _play("run", x, y, client_ids, test, classes, aggregate, on_round, resume, options)[0]


def train(
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    test: tuple[ArrayLike, ArrayLike] | FilePath | None = None,
    classes: int | None = None,
    on_epoch: OnRound | None = None,
    config: FilePath | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    **options: Option,
) -> Result:
    """Trains one model on all the data, as `fedengine train` does. See run()."""
    options = {**options, "config": config, "out": out}
    return _play("train", x, y, None, test, classes, None, on_epoch, resume, options)[0]


def compare(
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    client_ids: ArrayLike | None = None,
    test: TestArrays | FilePath | None = None,
    classes: int | None = None,
    aggregate: Rule | str | Sequence[str] | None = None,
    on_round: OnRound | None = None,
    config: FilePath | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    **options: Options,
) -> list[Result]:
    """Runs every combination of the options' values, as `fedengine compare` does. See run().

    Its report needs a folder, which is a new one in runs/ unless `out` is given. A run that
    diverges or fails gives a Notice, and the others go on.
    """
    options = {**options, "config": config, "out": out}
    return _play("compare", x, y, client_ids, test, classes, aggregate, on_round, resume, options)


def _play(
    command: str,
    x: ArrayLike | None,
    y: ArrayLike | None,
    client_ids: ArrayLike | None,
    test: Any,
    classes: int | None,
    aggregate: Rule | str | Sequence[str] | None,
    on_round: OnRound | None,
    resume: bool,
    given: Mapping[str, Options],
) -> list[Result]:
    options: dict[str, object] = dict(given)
    if isinstance(test, str | os.PathLike):
        options["test"], test = test, None
    data = _own_data(x, y, client_ids, test, classes, options)

    session = Session()
    if callable(aggregate):
        session.aggregate = session.on_caller(
            lambda weights, sizes, model: as_weights(
                "what the aggregation rule returns", aggregate(weights, np.array(sizes), model)
            )
        )
    else:
        options["aggregate"] = aggregate
    if on_round is not None:
        session.goes_on = session.on_caller(lambda row: not _is_false(on_round(Metrics(**row))))

    texts = as_texts(options, lists=command == "compare")
    session.wait_for(
        lambda: _core.carry_out(command, texts, bool(resume), data, session, session.stop)
    )
    for failure in session.failures:
        warn(failure)
    return [_result(session.notes, **ending) for ending in session.endings]


def _own_data(
    x: ArrayLike | None,
    y: ArrayLike | None,
    client_ids: ArrayLike | None,
    test: Any,
    classes: int | None,
    options: dict[str, object],
) -> dict[str, object] | None:
    """The caller's arrays, if there are any. It sets the options that they stand for."""
    if all(given is None for given in (x, y, client_ids, test, classes)):
        return None
    if x is None or y is None:
        raise InputError("arrays need both x and y; a named data set or a file is dataset=")
    if not (test is None or (isinstance(test, tuple | list) and len(test) in (2, 3))):
        raise InputError("test must be (x, y) or (x, y, client_ids)")
    if options.get("dataset") not in (None, "arrays"):
        raise InputError("give either arrays or a dataset, and not both")
    options["dataset"] = "arrays"
    if client_ids is not None and options.get("partition") is None:
        options["partition"] = "natural"
    return as_data(x, y, client_ids, test, classes)


def _is_false(answer: object) -> bool:
    return isinstance(answer, bool | np.bool_) and not answer


def _result(notes: list[str], **ending: Any) -> Result:
    personal: dict[str, Weights] = {}
    for key, array in ending["personal"].items():
        client, _, name = key.rpartition("/")
        personal.setdefault(client, {})[name] = array
    return Result(
        label=ending["label"],
        metrics=[Metrics(**row) for row in ending["metrics"]],
        weights=ending["weights"],
        personal=personal,
        options={name.replace("-", "_"): value for name, value in ending["options"].items()},
        notes=list(notes),
        stopped=ending["stopped"] or None,
        folder=ending["folder"],
        _metadata=ending["metadata"],
    )
