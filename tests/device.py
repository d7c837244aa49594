"""Where the tests' runs take place."""

import os

ACCELERATOR = os.environ.get("MMTRAIN_TEST_ACCELERATOR", "cpu")
