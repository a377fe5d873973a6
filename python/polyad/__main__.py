"""The ``polyad`` command."""

import sys

from polyad import _core


def main() -> int:
    return _core.main(["polyad", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
