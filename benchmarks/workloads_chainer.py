"""The workloads in Chainer's public API, for ``chainer`` or ``chainerlite``."""

import functools
import importlib
import tempfile
from collections.abc import Callable
from typing import Any

import common
import models
import numpy as np
import ops
import zoo
from common import Case

chainer = device = None  # the library under test and where it runs, set by prepare()


def module(name: str) -> Any:
    return importlib.import_module(f"{chainer.__name__}.{name}")


def checksum(result: Any) -> float:
    return common.checksum(chainer.cuda.to_cpu(getattr(result, "array", result)))


def trainer(model: Any, optimizer: Any) -> Callable[[Any], Any]:
    optimizer.setup(model.to_device(device))

    def step(loss: Any) -> Any:
        model.cleargrads()
        loss.backward()
        optimizer.update()
        return loss.array

    return step


def training_case(model: Any, optimizer: Any, compute_loss: Callable[[], Any]) -> Case:
    step = trainer(model, optimizer)
    return Case(lambda: step(compute_loss()))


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
    return Case(Kit().predicting(model, x), checksum)


class Kit:
    """See `models.Kit`."""

    def __init__(self) -> None:
        F = self.F = module("functions")
        self.L, self.links = module("links"), []
        same = "relu relu6 leaky_relu tanh sigmoid softplus sqrt square sum mean concat".split()
        self.functions = {name: getattr(F, name) for name in same} | {
            "max_pool": lambda x, *window: F.max_pooling_nd(x, *window, cover_all=False),
            "average_pool": F.average_pooling_2d,
            "gelu": lambda x: 0.5 * x * (1 + F.erf(x / 2**0.5)),  # as old models spell it
            "cross_entropy": F.softmax_cross_entropy,
            "detach": lambda x: x.array,
            "attend": self._attend,
        }

    def _own(self, link: Any) -> Any:
        self.links.append(link)
        return link.to_device(device)

    def send(self, array: np.ndarray) -> Any:
        return device.send(array if array.dtype.kind == "f" else array.astype(np.int32))

    def linear(self, w: np.ndarray) -> Any:
        return self._own(linear(w))

    def conv(
        self, w: np.ndarray, stride: int, pad: int, groups: int, bias: bool, dilate: int = 1
    ) -> Any:
        sizes = w.shape[1] * groups, len(w), w.shape[2], stride, pad, not bias
        kind = self._kind("Convolution", w.ndim - 2)
        return self._own(kind(*sizes, initialW=w, groups=groups, dilate=dilate))

    def deconv(self, w: np.ndarray, stride: int, pad: int) -> Any:
        return self._own(
            self._kind("Deconvolution", w.ndim - 2)(*w.shape[:3], stride, pad, initialW=w)
        )

    def _kind(self, name: str, ndim: int) -> Any:
        if ndim == 2:
            return getattr(self.L, f"{name}2D")
        return functools.partial(getattr(self.L, f"{name}ND"), ndim)

    def batch_norm(self, size: int, ndim: int = 2) -> Any:
        return self._own(self.L.BatchNormalization(size))

    def layer_norm(self, size: int) -> Any:
        return self._own(self.L.LayerNormalization(size, eps=1e-6))

    def embedding(self, w: np.ndarray) -> Any:
        return self._own(self.L.EmbedID(*w.shape, initialW=w))

    def lstm(self, w: np.ndarray, u: np.ndarray) -> Callable[[], Any]:
        link = self._own(self.L.LSTM(w.shape[1], u.shape[1], forget_bias_init=0))
        for layer, value in (link.upward, w), (link.lateral, u):
            i, f, g, o = np.split(value, 4)
            layer.W.array[...] = device.send(np.stack([g, i, f, o], 1).reshape(value.shape))
        return lambda: link.reset_state() or link

    def _attend(self, q: Any, k: Any, v: Any) -> Any:
        q, k, v = (each.transpose(0, 2, 1, 3) for each in (q, k, v))
        scores = self.F.matmul(q, k, transb=True) * q.shape[-1] ** -0.5
        return self.F.matmul(self.F.softmax(scores, 3), v).transpose(0, 2, 1, 3)

    def slopes(self, layer: Any, x: Any) -> Any:
        x = chainer.Variable(x)
        return chainer.grad([self.F.sum(layer(x))], [x], enable_double_backprop=True)[0]

    def trainer(
        self, model: Any = None, adam: bool = False, rate: float = common.SGD_LR
    ) -> Callable[[Any], Any]:
        model, self.links = chainer.ChainList(*self.links) if model is None else model, []
        stock = module("optimizers")
        return trainer(model, stock.Adam(rate) if adam else stock.MomentumSGD(rate))

    def model(self, forward: Any) -> Any:
        return type("Model", (chainer.ChainList,), {"forward": forward})()

    def predicting(self, model: Any, x: Any) -> Callable[[], Any]:
        def run() -> Any:
            with chainer.using_config("train", False), chainer.no_backprop_mode():
                return model(x).array

        return run

    def frozen(self, model: Any, x: Any) -> Callable[[], Any]:
        options = chainer.inference.Options(devices=[device])
        return functools.partial(chainer.Predictor(model, options), x)

    def static(self, model: Any) -> Any:
        type(model).forward = chainer.static_graph(type(model).forward)
        return model


def op(name: str) -> Case:
    x, y, axes, labels = ops.inputs(name)
    x, y = chainer.Variable(device.send(x)), chainer.Variable(device.send(y), requires_grad=False)
    function = ops.function(name, F=module("functions"), t=device.send(labels.astype(np.int32)))
    views = x.transpose(axes), y.transpose(axes)
    seed = chainer.Variable(device.xp.ones_like(function(*views).array))
    return Case(lambda: chainer.grad([function(*views)], [x], [seed]), lambda _: None)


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
        found |= zoo.cases(Kit, ("static", "frozen"))
    found |= zoo.cases(Kit, ("train", "large", "infer"))
    found |= {f"ops/{name}": functools.partial(op, name) for name in ops.OPS}
    return found | models.cases(Kit) | {case.__name__: case for case in cases}


def main() -> None:
    parser = common.parser()
    parser.add_argument("library", choices=["chainer", "chainerlite"])
    args = parser.parse_args()
    prepare(args.library, args.device)
    common.run(workloads(), args, wait=lambda: device.device.synchronize())


if __name__ == "__main__":
    main()
