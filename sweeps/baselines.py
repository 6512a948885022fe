"""The same as `nodecwr sweep baselines [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "baselines", *sys.argv[1:]])
