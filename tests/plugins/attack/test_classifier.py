import pytest
import torch
from torch import nn

from mmtrain.errors import ConfigError
from mmtrain.plugins.attack import FrozenClassifier, QuadAttack
from tests.plugins.attack.helpers import ranks_first, tiny_batch, tiny_classifier


class HeadFirst(nn.Module):
    """Its head is neither the last layer declared nor the last that runs, and it calls `view`."""

    def __init__(self):
        super().__init__()
        self.out, self.conv = nn.Linear(5, 10), nn.Conv2d(3, 2, 3)
        self.hidden, self.side = nn.Linear(72, 5), nn.Linear(5, 10)

    def forward(self, images):
        features = self.hidden(self.conv(images).view(len(images), -1))
        logits = self.out(features)
        self.side(features)
        return logits


@pytest.mark.parametrize(
    ("classifier", "size", "head"),
    [
        (HeadFirst(), 8, "out"),
        (nn.Sequential(nn.Conv2d(3, 4, 8), nn.Conv2d(4, 10, 1), nn.Flatten()), 8, "1"),
        (dict(type="TimmModel", name="test_vit", img_size=32), 32, "net.head"),
        (dict(type="TimmModel", name="test_convnext"), 32, "net.head.fc"),
        (dict(type="TorchvisionModel", name="shufflenet_v2_x0_5"), 32, "net.fc"),
    ],
)
def test_the_head_is_the_layer_that_gives_the_logits(classifier, size, head):
    frozen, images = FrozenClassifier(classifier), torch.rand(2, 3, size, size)
    outputs = frozen(images)
    assert frozen.head == head
    torch.testing.assert_close(outputs.features @ outputs.weight.T + outputs.bias, frozen.net(images))


def test_a_named_head_is_checked():
    images = torch.rand(2, 3, 8, 8)
    assert FrozenClassifier(HeadFirst(), "out")(images).features.shape == (2, 5)
    with pytest.raises(ConfigError, match=r"no linear layer 'outt'. Did you mean 'out'"):
        FrozenClassifier(HeadFirst(), "outt")
    with pytest.raises(ConfigError, match="'side' does not give the classifier's logits"):
        FrozenClassifier(HeadFirst(), "side")(images)


@pytest.mark.parametrize(
    "classifier", [nn.Sequential(nn.Conv2d(3, 10, 8), nn.Flatten()), tiny_classifier().append(nn.Softmax(1))]
)
def test_the_quadratic_loss_explains_that_it_needs_a_linear_head(classifier):
    images, labels, targets, _ = tiny_batch()
    with pytest.raises(ConfigError, match="needs a classifier with a linear head"):
        QuadAttack(classifier)(images, targets, labels)


def test_the_other_losses_need_no_head():
    images, labels, targets, _ = tiny_batch(k=1)
    classifier = tiny_classifier().append(nn.LeakyReLU(0.5))
    _, delta = QuadAttack(classifier, loss=dict(type="TopKCWLoss"), lr=0.01)(images, targets, labels)
    assert ranks_first(classifier, images + delta, targets).all()


def test_weights_mode_and_statistics_are_the_same_afterwards():
    images, labels, targets, _ = tiny_batch()
    classifier = tiny_classifier()
    attack = QuadAttack(classifier, steps=3).train()
    attack(images, targets, labels)
    for net in (classifier, attack.classifier.net):
        torch.testing.assert_close(net.state_dict(), tiny_classifier().state_dict(), rtol=0, atol=0)
    assert all(layer.training for layer in classifier.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in classifier.parameters())
    assert not any(layer.training for layer in attack.classifier.modules())
