"""The same as `nodecwr sweep paper_coverage [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "paper_coverage", *sys.argv[1:]])
