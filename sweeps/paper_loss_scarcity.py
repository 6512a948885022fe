"""The same as `nodecwr sweep paper_loss_scarcity [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "paper_loss_scarcity", *sys.argv[1:]])
