"""The workloads in Chainer's public API, for ``chainer`` or ``chainerlite``."""

import importlib
import tempfile
from collections.abc import Callable
from typing import Any

import common
import numpy as np
from common import Case

chainer = device = None  # the library under test and where it runs, set by prepare()


def module(name: str) -> Any:
    return importlib.import_module(f"{chainer.__name__}.{name}")


def checksum(result: Any) -> float:
    return common.checksum(chainer.cuda.to_cpu(getattr(result, "array", result)))


def training_case(model: Any, optimizer: Any, compute_loss: Callable[[], Any]) -> Case:
    optimizer.setup(model.to_device(device))

    def step() -> Any:
        loss = compute_loss()
        model.cleargrads()
        loss.backward()
        optimizer.update()
        return loss.array

    return Case(step)


def classifier_case(model: Any, optimizer: Any, *shape: int) -> Case:
    F = module("functions")
    x, t = device.send(common.batch(*shape))
    return training_case(model, optimizer, lambda: F.softmax_cross_entropy(model(x), t))


def momentum_sgd() -> Any:
    return module("optimizers").MomentumSGD(common.SGD_LR, common.SGD_MOMENTUM)


def linear(w: np.ndarray) -> Any:
    return module("links").Linear(w.shape[1], w.shape[0], initialW=w)


def conv(w: np.ndarray, stride: int = 1, pad: int = 0, nobias: bool = False) -> Any:
    out, in_, size, _ = w.shape
    return module("links").Convolution2D(in_, out, size, stride, pad, nobias, initialW=w)


def make_mlp(sizes: tuple[int, ...]) -> Any:
    F = module("functions")

    class MLP(chainer.ChainList):
        def forward(self, x: Any) -> Any:
            *hidden, last = self.children()
            for layer in hidden:
                x = F.relu(layer(x))
            return last(x)

    return MLP(*map(linear, common.mlp_weights(sizes)))


def make_resnet() -> Any:
    F, L = module("functions"), module("links")
    stem, blocks, head = common.resnet_weights()

    class ConvBN(chainer.Chain):
        def __init__(self, w: np.ndarray, stride: int = 1) -> None:
            super().__init__()
            with self.init_scope():
                self.conv = conv(w, stride, w.shape[2] // 2, nobias=True)
                self.bn = L.BatchNormalization(len(w))

        def forward(self, x: Any) -> Any:
            return self.bn(self.conv(x))

    class Block(chainer.Chain):
        def __init__(
            self, w1: np.ndarray, w2: np.ndarray, shortcut: np.ndarray | None, stride: int
        ) -> None:
            super().__init__()
            with self.init_scope():
                self.first = ConvBN(w1, stride)
                self.second = ConvBN(w2)
                self.shortcut = None if shortcut is None else ConvBN(shortcut, stride)

        def forward(self, x: Any) -> Any:
            h = self.second(F.relu(self.first(x)))
            return F.relu(h + (x if self.shortcut is None else self.shortcut(x)))

    class ResNet(chainer.Chain):
        def __init__(self) -> None:
            super().__init__()
            with self.init_scope():
                self.stem = ConvBN(stem)
                self.blocks = chainer.ChainList(*[Block(*b) for b in blocks])
                self.head = linear(head)

        def forward(self, x: Any) -> Any:
            h = F.relu(self.stem(x))
            for block in self.blocks:
                h = block(h)
            return self.head(F.average_pooling_2d(h, 8))

    return ResNet()


def report() -> Case:
    return common.report_case(chainer, observer=object())


def summary_add() -> Case:
    return common.summary_add_case(chainer)


def tiny_ops() -> Case:
    F = module("functions")
    x, a, b = map(chainer.Variable, device.send(common.tiny_inputs()))

    def run() -> Any:
        for leaf in x, a, b:
            leaf.cleargrad()
        h = x
        for _ in range(common.TINY_OPS // 4):
            h = F.tanh(h * a + b) - x
        F.sum(h).backward()
        return a.grad

    return Case(run, checksum)


def mlp() -> Case:
    return classifier_case(make_mlp(common.MLP_SIZES), module("optimizers").Adam(), 128, 784)


def mlp_trainer() -> Case:
    training, extensions = module("training"), module("training.extensions")
    size = common.TRAINER_BATCH * common.TRAINER_ITERATIONS
    dataset = module("datasets").TupleDataset(*common.batch(size, common.TRAINER_SIZES[0]))
    model = module("links").Classifier(make_mlp(common.TRAINER_SIZES))
    optimizer = module("optimizers").Adam()
    optimizer.setup(model)

    def run() -> Any:
        iterator = module("iterators").SerialIterator(dataset, common.TRAINER_BATCH)
        updater = training.updaters.StandardUpdater(iterator, optimizer, device=device)
        log = extensions.LogReport()
        with tempfile.TemporaryDirectory() as out:
            trainer = training.Trainer(updater, (1, "epoch"), out=out)
            trainer.extend(log)
            trainer.run()
        return log.log[-1]["main/loss"]

    return Case(run)


def lenet() -> Case:
    F = module("functions")
    w = common.lenet_weights()

    class LeNet(chainer.Chain):
        def __init__(self) -> None:
            super().__init__()
            with self.init_scope():
                self.conv1, self.conv2 = conv(w[0], pad=2), conv(w[1])
                self.fc1, self.fc2, self.fc3 = map(linear, w[2:])

        def forward(self, x: Any) -> Any:
            h = F.max_pooling_2d(F.relu(self.conv1(x)), 2)
            h = F.max_pooling_2d(F.relu(self.conv2(h)), 2)
            return self.fc3(F.relu(self.fc2(F.relu(self.fc1(h)))))

    return classifier_case(LeNet(), momentum_sgd(), 64, 1, 28, 28)


def resnet() -> Case:
    return classifier_case(make_resnet(), momentum_sgd(), 32, 3, 32, 32)


def lstm(scale: int) -> Case:
    F = module("functions")
    rnn = module("links").NStepLSTM(common.LSTM_LAYERS, common.LSTM_WIDTH, common.LSTM_WIDTH, 0.0)
    for params, matrices in zip(rnn.ws, common.lstm_weights(), strict=True):
        for param, value in zip(params, np.split(np.concatenate(matrices), 8), strict=True):
            param.array[...] = value
    xs = device.send(common.lstm_sequences(scale))

    def compute_loss() -> Any:
        y = F.concat(rnn(None, None, xs)[2], axis=0)
        return F.sum(y * y) / (len(xs) * scale)

    return training_case(rnn, momentum_sgd(), compute_loss)


def pack() -> Case:
    F, (x, lengths) = module("functions"), common.padded()
    x = chainer.Variable(device.send(x))
    return Case(lambda: F.pack_padded_sequence(x, lengths).data, checksum)


def unpack() -> Case:
    F, (x, lengths) = module("functions"), common.padded()
    packed = F.pack_padded_sequence(chainer.Variable(device.send(x)), lengths)
    return Case(lambda: F.pad_packed_sequence(packed)[0], checksum)


def infer(size: int) -> Case:
    model, (x, _) = make_resnet().to_device(device), device.send(common.batch(size, 3, 32, 32))

    def run() -> Any:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return model(x).array

    return Case(run, checksum)


def prepare(library: str, device_id: int) -> None:
    global chainer, device
    chainer = importlib.import_module(library)
    device = chainer.get_device(device_id)
    device.use()


def workloads() -> dict[str, Callable[[], Case]]:
    cases = [report, summary_add, tiny_ops, mlp, mlp_trainer, lenet, resnet]
    found = {"lstm": lambda: lstm(1), "infer_1": lambda: infer(1), "infer_32": lambda: infer(32)}
    found["sgemm"] = lambda: common.sgemm_case(device.send, checksum)
    found["lstm_10x"] = lambda: lstm(10)
    if chainer.__name__ == "chainerlite":  # Chainer has no packed sequences
        cases += [pack, unpack]
    return found | {case.__name__: case for case in cases}


def main() -> None:
    parser = common.parser()
    parser.add_argument("library", choices=["chainer", "chainerlite"])
    args = parser.parse_args()
    prepare(args.library, args.device)
    common.run(workloads(), args, wait=lambda: device.device.synchronize())


if __name__ == "__main__":
    main()
