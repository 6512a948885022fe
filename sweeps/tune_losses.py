"""The same as `nodecwr sweep tune_losses [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "tune_losses", *sys.argv[1:]])
