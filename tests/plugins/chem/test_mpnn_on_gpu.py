import copy

import pytest
import torch

from mmtrain.plugins.chem import MPNN
from tests.plugins.chem.helpers import DRUGS, batch_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("smiles", [[*DRUGS, "C"], ["C"]], ids=["drugs", "no bond"])
def test_a_gpu_agrees_with_the_cpu(smiles, dtype):
    torch.manual_seed(0)
    model, graph = MPNN(sum_atoms=True), batch_of(smiles)
    on_gpu = copy.deepcopy(model).cuda()
    expected = model(graph)
    with torch.autocast("cuda", dtype, enabled=dtype is not None):
        found = on_gpu(graph.pin_memory().to("cuda", non_blocking=True))
    torch.autograd.backward([expected.sum(), found.float().sum()])
    torch.testing.assert_close(found.float().cpu(), expected, atol=0.01 if dtype else 1e-5, rtol=0)
    ours, theirs = (torch.cat([p.grad.flatten().cpu() for p in net.parameters()]) for net in (on_gpu, model))
    assert (ours - theirs).norm() < (0.2 if dtype else 1e-4) * theirs.norm()
