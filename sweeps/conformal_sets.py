"""The same as `nodecwr sweep conformal_sets [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "conformal_sets", *sys.argv[1:]])
