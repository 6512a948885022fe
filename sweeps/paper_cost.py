"""The same as `nodecwr sweep paper_cost [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "paper_cost", *sys.argv[1:]])
