"""Every public object says what it does and what its arguments are."""

import inspect
import pkgutil
import re

import pytest

from docs import public

MODULES = public.modules()
CLASSES = {each for names in MODULES.values() for each in names.values() if inspect.isclass(each)}
MOST_USED = {
    "": """Chain ChainList DictSummary Function FunctionNode Link Parameter Reporter Sequential
        Summary Variable grad no_backprop_mode report using_config""",
    ".functions": """accuracy average_pooling_2d broadcast_to concat convolution_2d dropout embed_id
        exp leaky_relu linear log log_softmax matmul max max_pooling_2d mean mean_squared_error relu
        reshape sigmoid sigmoid_cross_entropy softmax softmax_cross_entropy split_axis stack sum
        tanh transpose where""",
    ".links": """BatchNormalization Classifier Convolution2D Deconvolution2D EmbedID GRU LSTM
        LayerNormalization Linear NStepLSTM""",
    ".optimizers": "Adam MomentumSGD SGD",
    ".optimizer_hooks": "GradientClipping WeightDecay",
    ".dataset": "concat_examples",
    ".datasets": "TransformDataset TupleDataset",
    ".iterators": "SerialIterator",
    ".serializers": "load_npz save_npz",
    ".training": "StandardUpdater Trainer",
    ".training.extensions": "Evaluator ExponentialShift LogReport PrintReport snapshot",
}


def faults(value):
    """An argument is explained under ``Args:``, or by a sentence that names it."""
    text = inspect.cleandoc(value.__doc__ or "") if value in CLASSES else inspect.getdoc(value)
    if not text or text.startswith(f"{getattr(value, '__name__', '')}("):  # a dataclass makes that
        return ["no docstring"]
    section = re.search(r"(?m)^Args:\n((?: .*\n?)+)", text)
    entries = re.findall(r"(?m)^ {4}([*\w, ]+):\s+\S", section[1] if section else "")
    named = {*re.findall(r"\w+", " ".join(entries)), *re.findall(r"``\**(\w+)``", text)}
    return [f"{x.name} is not explained" for x in public.arguments(value) if x.name not in named]


@pytest.mark.parametrize("module", MODULES)
def test_every_public_object_and_argument_is_explained(module):
    objects = dict(MODULES[module])
    for name, kind in MODULES[module].items():
        for member in public.members(kind, CLASSES) if kind in CLASSES else ():
            objects[f"{name}.{member}"] = getattr(kind, member)
    found = [f"{name}: {', '.join(said)}" for name, x in objects.items() if (said := faults(x))]
    assert not found, "\n".join(found)


def test_a_missing_docstring_and_an_argument_that_is_passed_over_are_found():
    def scale(x, factor, axis):
        """Multiplies ``x``, along some axis.

        Args:
            factor: What to multiply by.
        """

    scale.__module__ = "chainerlite.functions"
    assert faults(scale) == ["axis is not explained"]
    assert faults(lambda x: x) == ["no docstring"]


@pytest.mark.parametrize("module", MOST_USED)
def test_the_most_used_objects_have_an_example(module):
    texts = {
        name: pkgutil.resolve_name(f"chainerlite{module}:{name}").__doc__ or ""
        for name in MOST_USED[module].split()
    }
    assert [name for name, text in texts.items() if ">>> " not in text] == []
