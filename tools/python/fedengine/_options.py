"""From keywords to the text that the command line would have had."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = FilePath | float | np.number[Any] | np.bool_
Option: TypeAlias = Value | None
"""An option's value. None leaves it at its default."""
Options: TypeAlias = Option | Sequence[Value] | NDArray[Any]
"""One value, or those that a comparison tries."""


def _text(name: str, value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, int | float | np.integer | np.floating):
        return str(value).encode()
    if not isinstance(value, str | bytes | os.PathLike):
        kind = type(value).__name__
        raise InputError(f"{name} must be text, a path, a number, True or False, not {kind}")
    text: bytes = os.fsencode(value)
    if b"\0" in text:
        raise InputError(f"{name} has a null character in it")
    return text


def as_texts(options: Mapping[str, object], lists: bool = False) -> dict[str, bytes | list[bytes]]:
    texts: dict[str, bytes | list[bytes]] = {}
    for keyword, value in options.items():
        name = keyword.replace("_", "-")
        if isinstance(value, np.ndarray):
            value = list(value) if value.ndim > 0 else value[()]
        if value is None:
            continue
        if not isinstance(value, Sequence) or isinstance(value, str | bytes):
            texts[name] = _text(keyword, value)
        elif lists and name != "config":
            texts[name] = [_text(keyword, item) for item in value]
        else:
            advice = (
                "give each sample's client as client_ids"
                if name == "clients"
                else "fedengine.compare() takes lists"
            )
            raise InputError(f"{keyword} takes one value here; {advice}")
    return texts
