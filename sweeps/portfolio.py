"""The same as `nodecwr sweep portfolio [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "portfolio", *sys.argv[1:]])
