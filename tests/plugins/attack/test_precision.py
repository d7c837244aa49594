import pytest
import torch
from torch import nn

from mmtrain.plugins.attack import FrozenClassifier
from mmtrain.plugins.attack.precision import full_precision
from tests.device import ACCELERATOR


@pytest.fixture(params=["highest", "high"])
def matmul_precision(request):
    torch.set_float32_matmul_precision(request.param)
    yield request.param
    torch.set_float32_matmul_precision("highest")


def test_the_verdict_has_the_digits_of_float32(matmul_precision):
    """Wide enough for a GPU to choose TF32, which would be off by about 3e-4."""
    device = "cuda" if ACCELERATOR == "gpu" else "cpu"
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(64, 64, 3), nn.Flatten(), nn.Linear(64 * 14 * 14, 128))
    images = torch.rand(32, 64, 16, 16)
    with torch.autocast(device, torch.bfloat16):
        logits = FrozenClassifier(net).to(device).exact(images.to(device)).logits.cpu()
    expected = net.double()(images.double())
    assert (logits - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_users_choice_of_tf32_comes_back_even_after_an_error(matmul_precision, device):
    with pytest.raises(KeyError), full_precision(torch.device(device)):
        raise KeyError
    assert torch.backends.cudnn.allow_tf32
    assert torch.get_float32_matmul_precision() == matmul_precision
