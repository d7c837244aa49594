from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer

from mmtrain.engine.pth import read_pth
from mmtrain.errors import DataError


class Touches:
    """Unpickling this in the usual way creates a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_the_weights_are_read_and_the_objects_beside_them_are_not_built(tmp_path):
    weights = torch.nn.BatchNorm1d(2).state_dict()
    extras = [HistoryBuffer([1.0], [1]), ConfigDict(a=1), np.float64(2), defaultdict(list, a=[1]), Path("x")]
    torch.save(
        dict(state_dict=weights, meta=dict(epoch=3), more=[*extras, Touches(tmp_path / "ran")]),
        tmp_path / "a.pth",
    )
    with torch.serialization.safe_globals([defaultdict, list]):  # as some libraries declare on import
        content = read_pth(tmp_path / "a.pth")
        assert defaultdict in torch.serialization.get_safe_globals()
    torch.testing.assert_close(content["state_dict"], weights)
    assert content["meta"] == dict(epoch=3)
    assert not (tmp_path / "ran").exists()


def test_a_file_of_torchs_old_format_runs_no_code_either(tmp_path):
    torch.save(dict(more=Touches(tmp_path / "ran")), tmp_path / "a.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(DataError, match="without running code"):
        read_pth(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("share", [0, 0.01, 0.5])
def test_a_file_cut_short_is_named(tmp_path, share):
    path = tmp_path / "a.pth"
    torch.save(dict(w=torch.zeros(100)), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=r"a\.pth"):
        read_pth(path)
