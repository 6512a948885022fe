"""The same as `nodecwr sweep tune_cost [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "tune_cost", *sys.argv[1:]])
