"""The `optforge` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Runs the command in `sys.argv`, and returns its exit code."""
    # Python's handler would defer Ctrl-C until the command has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("OPTFORGE_PYTHON", sys.executable)
    return _native.run_command_line(["optforge", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
