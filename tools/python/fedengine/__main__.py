"""The `fedengine` command, which the package carries."""

import os
import sys
from pathlib import Path

from . import _core


def main() -> None:
    program = Path(_core.__file__).with_name("fedengine")
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
