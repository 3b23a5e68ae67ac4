"""Transforms compare, copy and add up by their settings."""

import copy
import pickle

import numpy as np
import pytest

from chainerlite.transforms import Compose, ImageTransform, ToTensor, Transform


class Identity(Transform):
    def apply_to(self, x):
        return x


class Append(Transform):
    IDENTITY_CLASS = Identity

    def __init__(self, text):
        self.text = text

    @property
    def settings(self):
        return {"text": self.text}

    def apply_to(self, x, times=1):
        return x + self.text * times


class Show(ImageTransform):
    def apply_to(self, x):
        return f"<{x}>"


class Unsettled(Identity):
    """Its settings lack what its constructor needs."""

    def __init__(self, size):
        self.size = size


A, B, C = map(Append, "abc")


@pytest.mark.parametrize("kind", [Transform, ImageTransform])
def test_the_base_classes_are_abstract(kind):
    with pytest.raises(TypeError, match="apply_to"):
        kind()


def test_calls_settings_text_and_equality():
    assert A("x", times=2) == A.apply_to("x", 2) == "xaa"
    assert (Identity().settings, repr(Identity()), repr(A)) == (
        {},
        "Identity()",
        "Append(text='a')",
    )
    assert repr(A + B) == "Compose(transforms=[Append(text='a'), Append(text='b')])"
    assert Append("a") == A != B
    assert Identity() not in ("Identity()", Show(), None)
    assert Transform.IDENTITY_CLASS is None
    for each in A, A + B, ToTensor():
        with pytest.raises(TypeError, match="unhashable"):
            hash(each)


def test_a_copy_is_built_from_the_settings_alone():
    original = Append("a")
    original.cache = "stale"
    twin = copy.copy(original)
    assert (twin, vars(twin)) == (original, {"text": "a"})
    with pytest.raises(TypeError, match=r"copying Unsettled\(\): needs settings .*'size'"):
        copy.copy(Unsettled(1))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_chain_grows_by_itself(clone):
    chain = A + str.upper
    twin = clone(chain)
    assert twin == chain
    twin.append(B)
    assert (chain("x"), twin("x")) == ("XA", "XAb")


def test_a_sum_is_flat_and_runs_from_left_to_right():
    for chain in A + B + C, A + (B + C), Compose([Compose([A]), B]) + C, sum([A, B, C], None):
        assert (chain, chain("x")) == (Compose([A, B, C]), "xabc")
    assert ((str.upper + A)("x"), (A + str.upper)("x")) == ("Xa", "XA")


def test_a_chain_with_behaviour_of_its_own_is_not_taken_apart():
    class Twice(Compose):
        def apply_to(self, x):
            return super().apply_to(super().apply_to(x))

    class Never(Compose):
        def __call__(self, x):
            return x

    assert (Twice([A, B]) + C)("x") == "xababc"
    assert (Never([A, B]) + C)("x") == "xc"


def test_an_argument_that_the_settings_leave_out_is_not_lost():
    class Scale(Transform):
        def __init__(self, factor=1):
            self._factor = factor

        def apply_to(self, x):
            return x * self._factor

    assert (Scale(10) + abs)(-1) == (Scale(10) + None)(1) == copy.copy(Scale(10))(1) == 10


def test_operands_are_copied_if_they_can_be():
    first, second, stubborn = Append("a"), Compose([Append("b")]), Unsettled(1)
    chain = first + second + str.strip + Compose([stubborn])
    first.text = second[0].text = "changed"
    assert (chain("x"), len(second)) == ("xab", 1)
    assert chain[2] is str.strip
    assert (Show() + stubborn)[1] is stubborn


@pytest.mark.parametrize("neutral", [None, Identity()])
def test_a_neutral_operand_gives_a_copy_of_the_other(neutral):
    for result in A + neutral, neutral + A:
        assert result == A
        assert result is not A


def test_an_identity_is_neutral_only_where_it_is_declared():
    class Nothing(Identity):
        IDENTITY_CLASS = Identity

    assert len(Show() + Identity()) == 2
    assert Nothing() + (A + B) == (A + B) + Nothing() == A + B
    assert Nothing() + None == None + Nothing() == Nothing() + Nothing() == Nothing()
    assert Nothing() + abs is abs


@pytest.mark.parametrize("other", [1, "text", [A], np.ones(2)])
def test_what_cannot_be_called_is_refused(other):
    with pytest.raises(TypeError, match="needs a callable or None"):
        A + other
    for add in (
        lambda: Compose([other]),
        lambda: (A + B).append(other),
        lambda: (A + B).insert(0, other),
    ):
        with pytest.raises(TypeError, match="a step must be callable"):
            add()


def test_sum_says_that_it_needs_a_start():
    with pytest.raises(TypeError, match="start of None"):
        sum([A, B])


def test_a_chain_is_edited_like_a_list():
    chain = Compose(steps := [B])
    chain.append(C)
    chain.insert(0, A)
    assert (len(chain), chain[-1], chain[1:], steps) == (3, C, B + C, [B])
    assert chain.settings == {"transforms": [A, B, C]}
    assert (Compose([])(1), Compose([])(1, 2)) == (1, (1, 2))


def test_a_tuple_result_is_spread_and_a_list_is_not():
    assert Compose([divmod, lambda whole, rest: [rest, whole], str])(14, 5) == "[4, 2]"
    assert Compose([lambda x: (x, 2), Compose([A])])("x") == "xaa"
    assert Compose([len])((1, 2, 3)) == 3


def test_a_type_error_tells_the_step_and_the_chain():
    with pytest.raises(TypeError, match="unsupported operand") as caught:
        (chain := A + len + B)("x")
    assert f"step 2, {B!r}, of {chain!r}" in str(caught.value)
    with pytest.raises(ValueError, match="invalid literal"):
        (A + int)("x")


def test_an_image_transform_goes_through_a_nest():
    nest = {"a": [1, None, range(1)], "b": "text", "c": np.zeros(1)}
    assert Show()(nest) == {"a": ("<1>", None, ("<0>",)), "b": "<text>", "c": "<[0.]>"}
    assert Show()(1, 2) == ("<1>", "<2>")


@pytest.mark.parametrize("items", [[], [1], [1, 2], [[1], 2]])
def test_a_chain_of_image_transforms_keeps_the_nest(items):
    for chain in Show() + Show(), Compose([Show(), Compose([]), Compose([Show()])]):
        assert chain(items) == Show()(Show()(items))
