"""The same as `nodecwr sweep coverage_grid [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "coverage_grid", *sys.argv[1:]])
