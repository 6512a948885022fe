"""The same as `nodecwr sweep tune_coverage [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "tune_coverage", *sys.argv[1:]])
