import os

# Before torch loads: the tests run side by side, and the thread count changes the last bits.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if os.path.exists("/sys/class/net/lo") else "lo0")  # noqa: PTH110
os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's caches and data sets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMTRAIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MMTRAIN_DATA", raising=False)
        yield
