"""What the package raises, and what it warns of."""


class InputError(ValueError):
    """An option, an array or a file is wrong. The message is the command's."""

    __module__ = "fedengine"


class DivergedError(ArithmeticError):
    """Training has run away to NaN or infinity."""

    __module__ = "fedengine"


class Notice(UserWarning):
    """Something that the command would give notice of, such as an option that has no effect."""

    __module__ = "fedengine"
