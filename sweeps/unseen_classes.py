"""The same as `nodecwr sweep unseen_classes [ARGS]`."""

import sys

from nodecwr.cli import main

if __name__ == "__main__":
    main(["sweep", "unseen_classes", *sys.argv[1:]])
