"""The same as `mmtrain test`."""

import sys

from mmtrain.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
