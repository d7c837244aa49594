"""The same as `mmtrain train`."""

import sys

from mmtrain.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
