# Fine-tunes a pretrained timm model on your own images, in images/train/<class>/ and images/val/<class>/.
#
#     mmtrain train configs/vision/image_folder.py --cfg-options model.num_classes=5

model = dict(type="TimmModel", name="resnet18.a1_in1k", pretrained=True, num_classes=2)
trainer = dict(type="SupervisedTrainer", loss=dict(type="CrossEntropyLoss"))

train_dataloader = dict(
    batch_size=32,
    num_workers=2,
    dataset=dict(
        type="ImageFolder",
        root="images/train",
        transforms=[
            dict(type="RandomResizedCrop", size=224, scale=(0.35, 1.0)),
            dict(type="RandomHorizontalFlip"),
        ],
    ),
)
val_dataloader = dict(
    batch_size=32,
    num_workers=2,
    dataset=dict(
        type="ImageFolder",
        root="images/val",
        transforms=[dict(type="Resize", size=256), dict(type="CenterCrop", size=224)],
    ),
)
val_evaluator = [dict(type="Accuracy")]

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-4, weight_decay=0.05))
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(max_epochs=10, val_interval=1)
default_hooks = dict(checkpoint=dict(type="CheckpointHook", save_best="accuracy", rule="greater"))
randomness = dict(seed=0)
