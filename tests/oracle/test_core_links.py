"""Links, their containers, optimizers' methods and all the hooks, against Chainer's."""

import copy
import io
import itertools
import re

import chainer.link_hooks  # noqa: F401
import numpy as np
import pytest

from tests.oracle.comparing import same, same_error
from tests.oracle.core_cases import X, each

IMAGES = np.sin(np.arange(96, dtype="f")).reshape(2, 3, 4, 4)


def seen(link):
    """Returns all that can be seen of a tree of links."""
    return {
        "links": [(path, each.name, sorted(each._persistent)) for path, each in link.namedlinks()],
        "params": [(path, param.name, param.array) for path, param in link.namedparams()],
        "initialized": [path for path, _ in link.namedparams(False)],
        "children": [child.name for child in link.children()],
        "counts": (len(list(link.links(True))), link.count_params(), link.update_enabled),
        "text": re.sub(r"<function (\w+) at \w+>", r"\1", str(link)),
    }


def old_link(c):
    link = c.Link(W=(2, 3), half=((4,), "float16"), lazy=None)
    link.add_param("b", 2, initializer=c.initializers.Normal())
    link.add_persistent("count", 3)
    link.add_persistent("mean", X.copy())
    return link


def chain(c):
    return c.Chain(body=c.ChainList(c.links.Linear(3, 2), c.Chain(inner=old_link(c))))


def chain_list(c):
    return c.ChainList(c.links.Linear(3, 2), c.links.Linear(2), old_link(c))


def sequential(c):
    L, F = c.links, c.functions
    return c.Sequential(F.tanh, L.Linear(3, 4), F.relu, L.Linear(4, 5), L.Linear(5, 2), F.relu)


MODELS = each(old_link, chain, chain_list, sequential)


@MODELS
def test_the_tree(case):
    same(lambda c: seen(case(c)))
    same(lambda c: seen(copy.deepcopy(case(c))))
    same(lambda c: [(link._device_id, link.xp is np, link.device.name) for link in case(c).links()])


@MODELS
@pytest.mark.parametrize("mode", ["share", "copy", "init"])
def test_copies(case, mode):
    def call(c):
        model = case(c)
        twins = model.repeat(2, mode)
        pairs = zip(model.params(False), twins[1].params(False), strict=True)
        both = seen(twins)
        del both["counts"]  # Chainer counts a shared weight twice
        return both, seen(model.copy(mode)), [a.array is b.array for a, b in pairs]

    same(call)


@each(old_link, chain, chain_list)  # Chainer's addgrads mistakes a Sequential's functions for links
def test_values_and_gradients_go_from_one_to_another(case):
    def call(c):
        source, target = case(c), case(c)
        for link in source.links():
            if hasattr(link, "mean"):
                link.count, link.mean = 4, X * 2
        target.copyparams(source)
        source.zerograds(), target.cleargrads()
        for param in source.params(False):
            param.grad += 2
        target.addgrads(source), target.addgrads(source)
        saver = c.serializers.DictionarySerializer()
        saver.save(target)
        saved = {key: value for key, value in saver.target.items() if value.dtype != object}
        return saved, [param.grad for param in target.params()]

    same(call)


EDITS = [
    lambda c, s: s.append(c.links.Linear(1, 1)),
    lambda c, s: s.add_link(c.links.Linear(1, 1)),
    lambda c, s: s.insert(0, c.links.Linear(1, 2)),
    lambda c, s: s.insert(-1, c.links.Linear(1, 3)),
    lambda c, s: s.extend(c.Sequential(c.links.Linear(2, 1))),
    lambda c, s: s.__iadd__(c.Sequential(c.links.Linear(2, 1))),
    lambda c, s: s.__setitem__(1, c.links.Linear(3, 1)),
    lambda c, s: s.__delitem__(1),
    lambda c, s: s.pop(),
    lambda c, s: s.remove(s[0]),
]


@each(chain_list, sequential)
def test_lists_are_edited(case):
    for edits in itertools.product(EDITS, repeat=2):

        def call(c, edits=edits):
            model = case(c)
            for edit in edits:
                edit(c, model)
            last = model[-1]
            return seen(model), len(model), model.index(last), model.count(last), last in model

        same(call)


def test_a_sequential_runs_and_is_searched():
    def call(c, x):
        model = c.Sequential(
            sequential(c),
            lambda y: (y, y * 2),
            c.functions.add,
        )
        flat = model.flatten() + c.Sequential(c.functions.exp)
        counts = [flat.count_by_layer_type(name) for name in ("Linear", "relu", "absent")]
        flat.remove_by_layer_type("relu")
        return model(x), flat(x), counts, seen(model), seen(flat), len(flat[1:3])

    same(call, X)


def assigning(owner, name, value):
    with owner.init_scope():
        setattr(owner, name, value)


@each(
    lambda c: old_link(c).add_param("W", 2),
    lambda c: old_link(c).add_persistent("W", 2),
    lambda c: old_link(c).register_persistent("absent"),
    lambda c: old_link(c).copy("deep"),
    lambda c: old_link(c).repeat(2, "deep"),
    lambda c: old_link(c)(X),
    lambda c: c.Link.from_params(),
    lambda c: assigning(c.Link.__new__(c.Link), "W", c.Parameter()),
    lambda c: chain(c).add_link("body", c.Link()),
    lambda c: chain(c).add_link("other", 3),
    lambda c: chain(c)["absent"],
    lambda c: chain(c).copyparams(c.Chain()),
    lambda c: assigning(chain(c), "params", c.Link()),
    lambda c: assigning(chain_list(c), "child", c.Link()),
    lambda c: chain_list(c)[3],
    lambda c: chain_list(c).__setitem__("a", c.Link()),
    lambda c: c.Sequential()(X),
    lambda c: c.Sequential(3),
    lambda c: sequential(c) + [],  # noqa: RUF005
    lambda c: sequential(c).__iadd__(0),
    lambda c: sequential(c).__setitem__(9, abs),
    lambda c: sequential(c).__setitem__(0, 3),
    lambda c: sequential(c).insert(9, abs),
    lambda c: sequential(c).remove(abs),
    lambda c: sequential(c).index(abs),
    lambda c: c.Sequential().pop(),
    lambda c: sequential(c).copyparams(chain(c)),
    lambda c: c.Link().add_hook(c.FunctionHook()),
    lambda c: c.Link().add_hook(c.LinkHook()).add_hook(c.LinkHook()),
    lambda c: c.Link().delete_hook("absent"),
    lambda c: c.Link().add_hook(c.link_hooks.SpectralNormalization()),
    lambda c: c.Link().add_hook(c.link_hooks.WeightStandardization()),
    lambda c: c.links.Linear(2, 0).add_hook(c.link_hooks.SpectralNormalization()),
    lambda c: c.link_hooks.SpectralNormalization().__enter__(),
    lambda c: c.link_hooks.WeightStandardization().__enter__(),
    lambda c: c.link_hooks.TimerHook().print_report("hours"),
    lambda c: c.functions.forget(3, X),
    lambda c: c.functions.forget(lambda x: [x], X),
)
def test_a_link_refuses(case):
    same_error(case)


# Optimizers


def test_an_optimizer_and_its_rules_call_their_hooks():
    def call(c):
        model, events = sequential(c), []
        optimizer = c.optimizers.MomentumSGD(0.1).setup(model)
        rule = model[1].W.update_rule

        def per_param(rule, param):
            events.append((param.name, rule.t))

        per_param.call_for_each_param = True
        optimizer.add_hook(lambda o: events.append(("pre", o.t)), "pre")
        optimizer.add_hook(lambda o: events.append(("post", o.t)), "post", "post")
        optimizer.add_hook(per_param, "each")
        rule.add_hook(lambda r, p: events.append(("rule", r.t)), "rule", "post")
        rule.hyperparam.lr = 0.5
        model[3].disable_update()
        for step in range(3):
            optimizer.use_cleargrads(step != 1)
            optimizer.update(lambda: c.functions.sum(model(X)))
            optimizer.new_epoch()
            if step == 1:
                optimizer.remove_hook("each"), rule.remove_hook("rule"), model.enable_update()
        rules = [(p.update_rule.t, p.update_rule.state) for p in model.params()]
        text = repr(rule.hyperparam), rule.hyperparam.get_dict(), optimizer.lr
        return events, seen(model), rules, text, optimizer.t, optimizer.epoch

    same(call)


def test_a_users_optimizer():
    def call(c):
        class Rule(c.UpdateRule):
            def init_state(self, param):
                self.state["sum"] = np.zeros_like(param.data)

            def update_core_cpu(self, param):
                self.state["sum"] += param.grad
                param.data -= self.hyperparam.rate * self.state["sum"] / self.t

        class Mine(c.GradientMethod):
            rate = c.optimizer.HyperparameterProxy("rate")

            def create_update_rule(self):
                return Rule(self.hyperparam)

        model, optimizer = c.ChainList(c.links.Linear(2), c.links.Linear(1, 2)), Mine()
        optimizer.rate = 0.1
        optimizer.setup(model)
        for _ in range(2):
            optimizer.update(lambda: c.functions.sum(model[0](X) ** 2))
        twin = copy.deepcopy(optimizer)
        return seen(twin.target), [p.update_rule.t for p in twin.target.params()]

    same(call)


def set_up(c):
    return c.optimizers.SGD().setup(c.links.Linear(1, 1))


@each(
    lambda c: c.optimizers.SGD().setup("model"),
    lambda c: c.optimizers.SGD().add_hook(print, "name"),
    lambda c: c.Optimizer().update(),
    lambda c: c.GradientMethod().setup(c.links.Linear(1, 1)),
    lambda c: c.UpdateRule().update(c.Parameter(X)),
    lambda c: c.UpdateRule().add_hook(3),
    lambda c: c.UpdateRule().remove_hook("absent"),
    lambda c: c.optimizer.Hyperparameter().lr,
    lambda c: set_up(c).add_hook(3),
    lambda c: set_up(c).add_hook(print, "name", "during"),
    lambda c: set_up(c).remove_hook("absent"),
    lambda c: set_up(c).new_epoch(auto=True),
    lambda c: [o.add_hook(print, "name") for o in [set_up(c)] * 2],
    lambda c: [r.add_hook(print, "name") for r in [c.UpdateRule()] * 2],
)
def test_an_optimizer_refuses(case):
    same_error(case)


# Hooks


def test_the_order_of_link_hooks():
    def call(c):
        events = []

        class Recorder(c.LinkHook):
            def __init__(self, name):
                self.name = name

            def added(self, link):
                events.append((self.name, "added", link is None))

            def deleted(self, link):
                events.append((self.name, "deleted", link is None))

            def forward_preprocess(self, args):
                events.append(
                    (self.name, args.link.name, args.forward_name, args.args, args.kwargs)
                )

            def forward_postprocess(self, args):
                events.append((self.name, args.link.name, args.out))

        model = sequential(c)
        model[1].add_hook(Recorder("local")).add_hook(Recorder("shadow"), "outer")
        with Recorder("outer"), Recorder("inner"):
            model(X)
        model[1].delete_hook("local")
        model[1](X, n_batch_axes=1)
        return events, list(model[1].local_link_hooks)

    same(call)


LAYERS = [
    (lambda L, size: L.Linear(size, 4), X),
    (lambda L, size: L.Convolution2D(size, 4, 3), IMAGES),
    (lambda L, size: L.Deconvolution2D(size, 4, 2), IMAGES),
]
NORMALIZATIONS = [
    ("SpectralNormalization", {}),
    ("SpectralNormalization", {"n_power_iteration": 3, "factor": 2.0, "eps": 0.1, "name": "SN"}),
    ("SpectralNormalization", {"use_gamma": True}),
    ("WeightStandardization", {}),
    ("WeightStandardization", {"eps": 0.1, "name": "WS"}),
]


@pytest.mark.parametrize(("name", "options"), NORMALIZATIONS)
@pytest.mark.parametrize(("layer", "x"), LAYERS, ids=["linear", "convolution", "deconvolution"])
@pytest.mark.parametrize("size", [3, None])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_weight_is_normalised(name, options, layer, x, size, dtype):
    def call(c):
        with c.using_config("dtype", dtype):
            link = layer(c.links, size).add_hook(getattr(c.link_hooks, name)(**options))
            optimizer, results = c.optimizers.SGD(0.1).setup(link), [sorted(link._persistent)]
            for train in True, False, True:
                with c.using_config("train", train):
                    results.append(y := link(c.Variable(x.astype(dtype))))
                optimizer.setup(link)  # or Chainer never trains what the first call made
                optimizer.update(lambda y=y: c.functions.sum(c.functions.sin(y)))
                saver = c.serializers.DictionarySerializer()
                saver.save(link)
                results.append(copy.deepcopy(saver.target))
        link.delete_hook(options.get("name", name))
        return results, sorted(link._params), sorted(link._persistent), type(link.W).__name__

    same(call, looseness=10)


def test_forget_with_links_that_have_state():
    def call(c):
        L = c.links
        normalized = L.Linear(3, 3).add_hook(c.link_hooks.SpectralNormalization())
        model = c.Sequential(normalized, L.BatchNormalization(3), c.functions.tanh)
        model.cleargrads()
        x = c.Variable(np.vstack([X, X**2]))
        c.functions.sum(c.functions.forget(model, x) * x).backward()
        return x.grad, [p.grad for p in model.params()], model[1].avg_mean, normalized.W_u

    same(call)


def test_print_hook():
    def call(c):
        file, x = io.StringIO(), c.Variable(X)

        class Pair(c.Function):
            def forward(self, xs):
                self.retain_inputs((0,))
                return xs

            def backward(self, xs, gys):
                return gys

        with c.function_hooks.PrintHook(end="\n\n", file=file):
            y, _ = Pair()(x, X + 1)
            y.grad = X
            y.backward()
        return re.sub("0x[0-9a-f]+", "", file.getvalue())

    same(call)


@pytest.mark.parametrize("module", ["function_hooks", "link_hooks"])
@pytest.mark.parametrize("unit", ["auto", "auto_foreach", "sec", "ms", "us", "ns"])
def test_timers(module, unit):
    def call(c):
        with getattr(c, module).TimerHook() as timer:
            c.Sequential(c.Sequential(c.functions.exp), c.functions.relu)(X)
        counts = {name: total["occurrence"] for name, total in timer.summary().items()}
        timer.call_history[:] = [("Long name", 0.25), ("b", 3e-5), ("Long name", 0.5), ("c", 2e-10)]
        timer.print_report(unit, file := io.StringIO())
        return counts, timer.name, timer.total_time() > 0, file.getvalue()

    same(call)
