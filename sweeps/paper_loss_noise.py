"""The same as `nodecwr sweep paper_loss_noise [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "paper_loss_noise", *sys.argv[1:]])
