"""Console's repeat and recurrent blocks expand."""

import numpy as np
import pytest

from chainerlite import links as L, nnp
from tests.nnp.building import load, variable
from tests.nnp.models import assert_close, normal


def step(kind, inputs, output, loops="", settings=""):
    words = [f'input: "{x}"' for x in inputs.split()] + [f'repeat_id: "{i}"' for i in loops]
    words += [f'name: "{output}" type: "{kind}" output: "{output}"', settings]
    return f"function {{ {' '.join(words)} }}"


def looped(name, shape, loops, kind="Buffer"):
    return variable(name, shape, kind, " ".join(f'repeat_id: "{i}"' for i in loops))


def nested(outer=2, inner=3):
    """Each pass of the inner loop has its own matrix, and all share a bias."""
    return f"""network {{ name: "net" batch_size: 2
        repeat_info {{ id: "A" times: {outer} }} repeat_info {{ id: "B" times: {inner} }}
        {variable("x", (-1, 3))} {variable("y", (-1, 3))} {variable("b", (1, 3), "Parameter")}
        {looped("fc{A}{B}/W", (3, 3), "AB", "Parameter")}
        {"".join(looped(name, (-1, 3), "A") for name in ("outer", "end"))}
        {"".join(looped(name, (-1, 3), "AB") for name in ("inner", "fc", "sum"))}
        {step("RepeatStart", "x end", "outer", "A", 'repeat_param { repeat_id: "A" }')}
        {step("RepeatStart", "outer sum", "inner", "AB", 'repeat_param { repeat_id: "B" }')}
        {step("Affine", "inner fc{A}{B}/W", "fc", "AB", "affine_param { base_axis: 1 }")}
        {step("Add2", "fc b", "sum", "AB")}
        {step("RepeatEnd", "sum", "end", "A", 'repeat_param { repeat_id: "B" }')}
        {step("RepeatEnd", "end", "y", "", 'repeat_param { repeat_id: "A" }')} }}"""


MATRICES = {f"fc[{a}][{b}]/W": normal(3, 3, seed=3 * a + b) / 2 for a in (0, 1) for b in (0, 1, 2)}
WEIGHTS = {**MATRICES, "b": normal(1, 3)}


def test_nested_repeats_have_their_own_weights_or_share_them():
    net, x = load(nested(), WEIGHTS).get_network("net"), normal(4, 3)
    passes = [x]
    for W in MATRICES.values():
        passes.append(passes[-1] @ W + WEIGHTS["b"])
    assert_close(net(x), passes[-1])
    assert_close(net.compute({"x": x}, "sum_A[1]_B[0]")["sum_A[1]_B[0]"], passes[4])
    assert type(net["fc[1][2]"]) is L.Linear


def test_a_recurrent_block_carries_its_state_along_an_axis():
    along = 'recurrent_param { repeat_id: "T" length: 4 axis: 1 }'
    text = f"""network {{ name: "net" repeat_info {{ id: "T" times: 4 }}
        {variable("x", (-1, 4, 3))} {variable("start", (-1, 3))} {variable("y", (-1, 4, 3))}
        {"".join(looped(name, (-1, 3), "T") for name in ("now", "before", "sum"))}
        {step("RecurrentInput", "x", "now", "T", along)}
        {step("Delay", "sum start", "before", "T", along)}
        {step("Add2", "now before", "sum", "T")}
        {step("RecurrentOutput", "sum", "y", "", along)} }}
        monitor {{ network_name: "net"
            generator_variable {{ variable_name: "start" type: "Constant" multiplier: 10 }} }}"""
    x = normal(5, 4, 3)
    assert_close(load(text).get_network("net")(x), 10 + np.cumsum(x, 1))


def test_the_limit_on_repeats_is_checked_before_they_expand_and_can_be_moved():
    with pytest.raises(nnp.NnpError, match=r"limit is 250,000; Options\(function_limit"):
        load(nested(10**9, 10**9))
    with pytest.raises(nnp.NnpError, match="expand to 23 functions, and the limit is 22"):
        load(nested(), function_limit=22)
    assert load(nested(), function_limit=23).get_network_names() == ["net"]


def test_a_loop_of_no_passes_and_a_variable_outside_its_loop_are_named():
    with pytest.raises(nnp.NnpError, match="loop 'B' needs at least 1 pass, got 0"):
        load(nested(2, 0)).get_network("net")
    with pytest.raises(nnp.NnpError, match="'end' is used outside its loop 'A'"):
        load(
            nested().replace("RepeatEnd", "Identity").replace('input: "sum"', 'input: "x"')
        ).get_network("net")


def test_loops_are_saved_as_loops_while_their_links_are_alike():
    archive, x = load(nested(), WEIGHTS), normal(4, 3)
    net = archive.get_network("net")
    net["fc[0][1]"] = L.Linear(3, 3, nobias=True)
    archive.save("model.nnp")
    assert_close(nnp.Nnp("model.nnp").get_network("net")(x), net(x).array)
    net["fc[0][1]"] = L.Linear(3, 3)
    with pytest.raises(nnp.NnpError, match="the links for the passes of 'fc' need to be alike"):
        archive.save("model.nnp")
