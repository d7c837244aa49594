# How small a change makes timm's resnet18 rank five random classes first, in order?
#
#     mmtrain test configs/attack/quadattack_resnet18.py
#
# It attacks the photos that come with foolbox. For ImageNet, add
#
#     --cfg-options test_dataloader.dataset.dataset.root=/data/imagenet/val

classifier = dict(type="TimmModel", name="resnet18.a1_in1k", pretrained=True)

model = dict(
    type="QuadAttack",
    classifier=classifier,
    loss=dict(type="QuadraticLoss", margin=0.2),
    steps=60,
    rounds=3,
    c_range=(0.0, 100.0),
    uint8=True,
)
trainer = dict(type="AttackTrainer")

test_dataloader = dict(
    batch_size=4,
    dataset=dict(
        type="AttackDataset",
        dataset=dict(
            type="ImageNetPhotos",
            root=None,
            transforms=[
                dict(type="Resize", size=256, interpolation="bicubic"),
                dict(type="CenterCrop", size=224),
            ],
        ),
        k=5,
        seed=0,
        correct_by=classifier,
        max_samples=1000,
    ),
)
test_evaluator = [dict(type="AttackMetrics")]
randomness = dict(seed=0)
