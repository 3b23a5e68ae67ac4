"""The workloads in PyTorch, with fused optimizers and channels-last, and in what it exports to."""

import functools
import io
import json
import os
import tempfile
from collections.abc import Callable
from typing import Any

import common
import models
import numpy as np
import ops
import torch
import torch._dynamo  # every optimizer imports it; here it is paid for once
import torch.nn.functional as F
import zoo
from common import Case
from torch import nn
from torch.nn.utils import rnn

device = torch.device("cpu")  # set by main()


def send(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).to(device)


def channels_last(x: torch.Tensor) -> torch.Tensor:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    return x.to(memory_format=layout) if layout else x


def checksum(result: torch.Tensor) -> float:
    return common.checksum(result.detach().cpu())


def trainer(optimizer: Any) -> Callable[[Any], Any]:
    def step(loss: Any) -> Any:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def training_case(optimizer: Any, compute_loss: Callable[[], Any]) -> Case:
    step = trainer(optimizer)
    return Case(lambda: step(compute_loss()))


def batch(*shape: int) -> tuple[torch.Tensor, torch.Tensor]:
    x, t = map(send, common.batch(*shape))
    return channels_last(x), t.long()


def classifier_case(model: nn.Module, make_optimizer: Callable, *shape: int) -> Case:
    x, t = batch(*shape)
    return training_case(make_optimizer(model.to(device)), lambda: F.cross_entropy(model(x), t))


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), fused=True)


def momentum_sgd(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), common.SGD_LR, common.SGD_MOMENTUM, fused=True)


def initialized(layer: Any, w: np.ndarray) -> nn.Module:
    layer.weight.data.copy_(torch.from_numpy(w))
    if layer.bias is not None:
        layer.bias.data.zero_()
    return layer


def linear(w: np.ndarray) -> Any:
    return initialized(nn.Linear(w.shape[1], w.shape[0]), w)


def conv(w: np.ndarray, stride: int = 1, pad: int = 0, bias: bool = True) -> nn.Module:
    out, in_, size, _ = w.shape
    return initialized(nn.Conv2d(in_, out, size, stride, pad, bias=bias), w)


def make_mlp(sizes: tuple[int, ...]) -> Any:
    layers = []
    for w in common.mlp_weights(sizes):
        layers += [linear(w), nn.ReLU(True)]
    return nn.Sequential(*layers[:-1])


def conv_bn(w: np.ndarray, stride: int = 1) -> nn.Module:
    layer = conv(w, stride, w.shape[2] // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(len(w), eps=2e-5))


class Block(nn.Module):
    def __init__(
        self, w1: np.ndarray, w2: np.ndarray, shortcut: np.ndarray | None, stride: int
    ) -> None:
        super().__init__()
        self.first, self.second = conv_bn(w1, stride), conv_bn(w2)
        self.shortcut = None if shortcut is None else conv_bn(shortcut, stride)

    def forward(self, x: Any) -> Any:
        h = self.second(self.first(x).relu_())
        h += x if self.shortcut is None else self.shortcut(x)
        return h.relu_()


def make_resnet() -> Any:
    stem, blocks, head = common.resnet_weights()
    body = [conv_bn(stem), nn.ReLU(True), *[Block(*b) for b in blocks]]
    model = nn.Sequential(*body, nn.AvgPool2d(8), nn.Flatten(), linear(head))
    return model.to(memory_format=torch.channels_last)


def report() -> Case:
    from pytorch_pfn_extras import reporting

    return common.report_case(reporting, observer=nn.Identity())


def summary_add() -> Case:
    from pytorch_pfn_extras import reporting

    return common.summary_add_case(reporting)


def tiny_ops() -> Case:
    x, a, b = (send(v).requires_grad_() for v in common.tiny_inputs())

    def run() -> Any:
        x.grad = a.grad = b.grad = None
        h = x
        for _ in range(common.TINY_OPS // 4):
            h = torch.tanh(h * a + b) - x
        h.sum().backward()
        return a.grad

    return Case(run, checksum)


def mlp() -> Case:
    return classifier_case(make_mlp(common.MLP_SIZES), adam, 128, 784)


def mlp_trainer() -> Case:
    size = common.TRAINER_BATCH * common.TRAINER_ITERATIONS
    dataset = torch.utils.data.TensorDataset(
        *(v.cpu() for v in batch(size, common.TRAINER_SIZES[0]))
    )
    model = make_mlp(common.TRAINER_SIZES).to(device)
    optimizer = adam(model)
    read = torch.Tensor.detach if device.type == "cuda" else torch.Tensor.item  # which would wait

    def run() -> Any:
        loader = torch.utils.data.DataLoader(dataset, common.TRAINER_BATCH, shuffle=True)
        total_loss = total_accuracy = 0.0
        for x, t in loader:
            x, t = x.to(device), t.to(device)
            y = model(x)
            loss = F.cross_entropy(y, t)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total_loss += read(loss)
            total_accuracy += read((y.argmax(1) == t).sum()) / len(t)
        totals = {"loss": total_loss, "accuracy": total_accuracy}
        log = {key: float(total) / len(loader) for key, total in totals.items()}
        with tempfile.TemporaryDirectory() as out, open(os.path.join(out, "log"), "w") as file:
            json.dump([log], file)
        return log["loss"]

    return Case(run)


def lenet() -> Case:
    w = common.lenet_weights()
    model = nn.Sequential(
        *(conv(w[0], pad=2), nn.ReLU(True), nn.MaxPool2d(2)),
        *(conv(w[1]), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten()),
        *(linear(w[2]), nn.ReLU(True), linear(w[3]), nn.ReLU(True), linear(w[4])),
    )
    return classifier_case(model.to(memory_format=torch.channels_last), momentum_sgd, 64, 1, 28, 28)


def resnet() -> Case:
    return classifier_case(make_resnet(), momentum_sgd, 32, 3, 32, 32)


def lstm(scale: int) -> Case:
    model = nn.LSTM(common.LSTM_WIDTH, common.LSTM_WIDTH, common.LSTM_LAYERS)
    for params, matrices in zip(model.all_weights, common.lstm_weights(), strict=True):
        for param, value in zip(params, (*matrices, 0.0, 0.0), strict=True):
            param.data[...] = torch.as_tensor(value)
    xs = [send(x) for x in common.lstm_sequences(scale)]
    mask = rnn.pad_sequence([x.new_ones(len(x), 1) for x in xs])

    def compute_loss() -> Any:
        if device.type == "cuda":
            y = model(rnn.pack_sequence(xs))[0].data
        else:  # where padding and a mask are the faster way
            y = model(rnn.pad_sequence(xs))[0] * mask
        return (y * y).sum() / (len(xs) * scale)

    return training_case(momentum_sgd(model.to(device)), compute_loss)


def pack() -> Case:
    x, lengths = common.padded()
    x, lengths = send(x), torch.from_numpy(lengths)
    return Case(lambda: rnn.pack_padded_sequence(x, lengths).data, checksum)


def unpack() -> Case:
    x, lengths = common.padded()
    packed = rnn.pack_padded_sequence(send(x), torch.from_numpy(lengths))
    return Case(lambda: rnn.pad_packed_sequence(packed)[0], checksum)


def infer(size: int) -> Case:
    model, (x, _) = make_resnet().to(device).eval(), batch(size, 3, 32, 32)

    def run() -> Any:
        with torch.inference_mode():
            return model(x)

    return Case(run, checksum)


class Kit:
    """See `models.Kit`."""

    def __init__(self, side: str = "torch") -> None:
        self.side, self.layers = side, []
        same = "tanh sigmoid sqrt square sum mean concat detach".split()
        self.functions = {name: getattr(torch, name) for name in same} | {
            "relu": F.relu_,
            "relu6": lambda x: F.relu6(x, True),
            "leaky_relu": F.leaky_relu_,
            "softplus": F.softplus,
            "gelu": F.gelu,
            "cross_entropy": F.cross_entropy,
            "max_pool": lambda x, *window: getattr(F, f"max_pool{x.ndim - 2}d")(x, *window),
            "average_pool": F.avg_pool2d,
            "attend": self._attend,
        }

    def _own(self, layer: nn.Module) -> nn.Module:
        for parameter in layer.to(device).parameters():
            parameter.data = channels_last(parameter.data)
        self.layers.append(layer)
        return layer

    def send(self, array: np.ndarray) -> torch.Tensor:
        return channels_last(send(array if array.dtype.kind == "f" else array.astype(np.int64)))

    def linear(self, w: np.ndarray) -> nn.Module:
        return self._own(linear(w))

    def conv(
        self, w: np.ndarray, stride: int, pad: int, groups: int, bias: bool, dilate: int = 1
    ) -> nn.Module:
        sizes = w.shape[1] * groups, len(w), w.shape[2], stride, pad, dilate, groups, bias
        return self._own(initialized(getattr(nn, f"Conv{w.ndim - 2}d")(*sizes), w))

    def deconv(self, w: np.ndarray, stride: int, pad: int) -> nn.Module:
        kind = getattr(nn, f"ConvTranspose{w.ndim - 2}d")
        return self._own(initialized(kind(*w.shape[:3], stride, pad), w))

    def batch_norm(self, size: int, ndim: int = 2) -> nn.Module:
        return self._own(getattr(nn, f"BatchNorm{ndim}d")(size, eps=2e-5).eval())

    def layer_norm(self, size: int) -> nn.Module:
        return self._own(nn.LayerNorm(size, 1e-6))

    def embedding(self, w: np.ndarray) -> nn.Module:
        return self._own(nn.Embedding.from_pretrained(torch.tensor(w), freeze=False))

    def lstm(self, w: np.ndarray, u: np.ndarray) -> Callable[[], Any]:
        cell = self._own(nn.LSTMCell(w.shape[1], u.shape[1]))
        for param, value in zip(cell.parameters(), (w, u, 0.0, 0.0), strict=True):
            param.data[...] = torch.as_tensor(value)
        cell.bias_hh.requires_grad_(False)  # Chainer's has one bias
        state = None

        def step(x: Any) -> Any:
            nonlocal state
            state = cell(x, state)
            return state[0]

        def start() -> Any:
            nonlocal state
            state = None
            return step

        return start

    def _attend(self, q: Any, k: Any, v: Any) -> Any:
        by_head = (each.transpose(1, 2) for each in (q, k, v))
        return F.scaled_dot_product_attention(*by_head).transpose(1, 2)

    def slopes(self, layer: Any, x: Any) -> Any:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(layer(x).sum(), x, create_graph=True)[0]

    def trainer(
        self, model: Any = None, adam: bool = False, rate: float = common.SGD_LR
    ) -> Callable[[Any], Any]:
        model, self.layers = nn.ModuleList(self.layers) if model is None else model, []
        parameters = model.train().parameters()
        if adam:
            return trainer(torch.optim.Adam(parameters, rate, fused=True))
        return trainer(torch.optim.SGD(parameters, rate, common.SGD_MOMENTUM, fused=True))

    def model(self, forward: Any) -> nn.Module:
        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.layers = nn.ModuleList()

            def forward(self, x: Any) -> Any:
                return forward(self.layers, x)

        return Model().eval()

    def predicting(self, model: nn.Module, x: Any) -> Callable[[], Any]:
        is_built = len(model.layers) > 0  # layers that are made in inference mode cannot train
        return (torch.inference_mode if is_built else torch.no_grad)()(lambda: model(x))

    def frozen(self, model: nn.Module, x: Any) -> Callable[[], Any]:
        file, x = io.BytesIO(), x.contiguous()
        torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
        return ENGINES[self.side](file.getvalue(), x.numpy(), torch.get_num_threads())

    def static(self, model: nn.Module) -> Any:
        return torch.compile(model) if self.side == "compiled" else model


def in_onnxruntime(model: bytes, x: np.ndarray, threads: int) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def in_openvino(model: bytes, x: np.ndarray, threads: int) -> Callable[[], Any]:
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer({0: x})[0]


ENGINES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino}


def op(name: str) -> Case:
    x, y, axes, labels = ops.inputs(name)
    x, function = send(x).requires_grad_(), ops.function(name, F=F, torch=torch, t=send(labels))
    views = x.permute(axes), send(y).permute(axes)
    seed = torch.ones_like(function(*views))
    return Case(lambda: torch.autograd.grad(function(*views), x, seed), lambda _: None)


def workloads(side: str) -> dict[str, Callable[[], Case]]:
    if side != "torch":
        return zoo.cases(lambda: Kit(side), ("frozen" if side in ENGINES else "static",))
    cases = [report, summary_add, tiny_ops, mlp, mlp_trainer, lenet, resnet, pack, unpack]
    found = {case.__name__: case for case in cases}
    found.update(lstm=lambda: lstm(1), lstm_10x=lambda: lstm(10))
    found.update(infer_1=lambda: infer(1), infer_32=lambda: infer(32))
    found["sgemm"] = lambda: common.sgemm_case(send, checksum)
    found |= {f"ops/{name}": functools.partial(op, name) for name in ops.OPS}
    return found | models.cases(Kit) | zoo.cases(Kit, ("train", "large", "infer", "static"))


def main() -> None:
    global device
    parser = common.parser()
    parser.add_argument("side", choices=["torch", "compiled", *ENGINES])
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if args.device >= 0:
        device = torch.device("cuda", args.device)
        uses_tf32 = os.environ.get("CUPY_TF32") == "1"
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = uses_tf32
        torch.backends.cudnn.benchmark = True
    common.run(workloads(args.side), args, wait=lambda: torch.cuda.synchronize(device))


if __name__ == "__main__":
    main()
