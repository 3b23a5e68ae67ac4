"""Fine-tunes a pretrained ResNet-18 on a folder of images for each class, and exports it."""

import argparse
import functools
from pathlib import Path

import numpy as np
from digit_images import write_digit_images

import chainerlite as chainer
from chainerlite import datasets, functions as F, iterators, links as L, metrics, training
from chainerlite.training import extensions as E

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="by default, one of handwritten digits is made")
parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="a name or a file")
parser.add_argument("--size", type=int, help="of the images: 224, or 64 for the digits")
parser.add_argument("--epoch", type=int, default=5)
parser.add_argument("--out", type=Path, default="result")
args = parser.parse_args()
size = args.size or (224 if args.folder else 64)
np.random.seed(0)

images = datasets.ImageFolderDataset(args.folder or write_digit_images(args.out), dtype=np.uint8)
net = L.ResNet18(args.weights, n_classes=len(images.classes))
held_out, train = datasets.split_dataset_random(images, max(len(images) // 5, 1), seed=0)
held_out = datasets.TransformDataset(held_out, net.preprocessing(size=size))
# Random parts and mirror images suit photos, but would spoil a digit.
train = datasets.TransformDataset(train, net.preprocessing(bool(args.folder), size))

loss = functools.partial(F.softmax_cross_entropy, label_smoothing=0.1)
model = L.Classifier(net, loss, metrics={"classes": metrics.Classification})
optimizer = chainer.optimizers.AdamW(weight_decay_rate=1e-5).setup(model)
updater = training.StandardUpdater(iterators.SerialIterator(train, 32), optimizer)
steps = max(args.epoch * len(train) // 32, 2)
trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)
# eta scales both AdamW's step and its decay.
trainer.extend(E.WarmupShift("eta", 0.1, steps // 10, 1.0, delays_others=True))
trainer.extend(E.CosineShift("eta", steps - steps // 10))
batches = iterators.SerialIterator(held_out, 32, repeat=False, shuffle=False)
trainer.extend(E.Evaluator(batches, model))
trainer.extend(E.LogReport())
trainer.extend(E.PrintReport(["epoch", "main/loss", "validation/main/accuracy", "elapsed_time"]))
trainer.run()

scores = trainer.observation["validation/main/classes"]
print(f"\n{'class':12} precision    recall        F1")
columns = scores.precision(None), scores.recall(None), scores.f1(None)
for name, *row in zip(images.classes, *columns, strict=True):
    print(f"{name:12}" + "".join(f"{value:10.3f}" for value in row))
chainer.serializers.save_safetensors(args.out / "model.safetensors", net)
chainer.onnx.export(net, held_out[0][0][None], args.out / "model.onnx")
print(f"model.safetensors and model.onnx are in {args.out}")
