"""The example of a hand-written loop adapts, and leaves its log and its weights."""

from chainerlite import serializers
from tests.programs.custom_loop import run


def test_adaptation_helps_on_the_faded_digits(monkeypatch):
    names, adapted = run(monkeypatch, "with", "--epoch 2")
    _, plain = run(monkeypatch, "without", "--epoch 2 --trade-off 0")
    assert adapted > max(0.6, plain + 0.15)
    serializers.load_npz("with/checkpoints/latest.npz", names["Network"]())
