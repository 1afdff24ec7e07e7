"""Starts the `qcore` command in place of this process."""

import os
import signal
import sys

from . import _layout


def main() -> None:
    if _layout.IS_SELF_CONTAINED:
        os.environ[_layout.LOADERS_VARIABLE] = _layout.LOADERS_FILE
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(_layout.locate("qcore"), ["qcore", *sys.argv[1:]])


if __name__ == "__main__":
    main()
