"""The `dhgp` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only set a flag, which nothing reads while the program runs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["dhgp", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
