"""The same as `nodecwr sweep cost_grid [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "cost_grid", *sys.argv[1:]])
