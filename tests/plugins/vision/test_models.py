import pytest
import timm
import torch
import torchvision
from torchvision.transforms.functional import normalize

from mmtrain.errors import ConfigError
from mmtrain.registry import MODELS

IMAGES = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def test_a_timm_model_gets_its_own_normalisation():
    model = MODELS.build(dict(type="TimmModel", name="test_resnet", num_classes=4)).eval()
    reference = timm.create_model("test_resnet", num_classes=4).eval()
    reference.load_state_dict(model.net.state_dict())
    settings = timm.data.resolve_model_data_config(reference)
    torch.testing.assert_close(model(IMAGES), reference(normalize(IMAGES, settings["mean"], settings["std"])))
    torch.testing.assert_close(model(IMAGES[:, :1]), model(IMAGES[:, :1].repeat(1, 3, 1, 1)))


def test_pretrained_torchvision_weights_survive_a_new_head(monkeypatch):
    name = "shufflenet_v2_x0_5"
    stored = torchvision.models.get_model(name).state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: stored)
    model = MODELS.build(dict(type="TorchvisionModel", name=name, pretrained=True, num_classes=3)).eval()
    assert model(IMAGES).shape == (2, 3)
    assert torch.equal(model.net.conv1[0].weight, stored["conv1.0.weight"])


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        (dict(type="TimmModel", name="resnet18.a1_in1"), "Did you mean 'resnet18.a1_in1k'"),
        (dict(type="TimmModel", name="test_resnet", drop_rat=0.1), "drop_rat"),
        (dict(type="TorchvisionModel", name="resnet_18"), "Did you mean 'resnet18'"),
        (dict(type="TorchvisionModel", name="resnet18", pretrained="IMAGENET1K"), "'IMAGENET1K_V1'"),
        (dict(type="SmallCNN", image_size=3), "cannot be halved"),
        (dict(type="SmallCNN"), r"built for images of \(1, 28, 28\), but got \(3, 32, 32\)"),
    ],
)
def test_mistakes_name_the_fix(cfg, message):
    with pytest.raises(ConfigError, match=message):
        MODELS.build(cfg)(IMAGES)
