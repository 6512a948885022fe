"""The same as `nodecwr sweep default_model [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "default_model", *sys.argv[1:]])
