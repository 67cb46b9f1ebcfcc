"""The `ulpgate` command of an installed package."""

import os
import sys

from ulpgate._native import program


def main() -> None:
    """Becomes the native program. Python kernels then run in this interpreter, unless another is named."""
    os.environ.setdefault("ULPGATE_PYTHON", sys.executable)
    os.execv(program(), ["ulpgate", *sys.argv[1:]])


if __name__ == "__main__":
    main()
