"""The same as `nodecwr sweep tune_frontier [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "tune_frontier", *sys.argv[1:]])
