"""Small projects, and the real nnabla's runs of them: ``python -m tests.nnp.nnabla_runs PYTHON``.

For each, the record has the folder of a run that was stopped, and that of an unbroken one.
"""

import contextlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from chainerlite import nnp
from tests.nnp import recipes
from tests.nnp.building import executor, function, network, variable
from tests.nnp.recipes import dataset, monitor, optimizer

DATA = Path(__file__).parent.parent / "data" / "nnp" / "runs.zip"
EPOCHS = 10

_COSINE = 'lr_scheduler_type: "Cosine" cosine_scheduler_param { max_iter: 50 }'
_ADAM = "alpha: 0.01 beta1: 0.9 beta2: 0.99 eps: 1e-4"
_MOMENTUM = "lr: 0.01 momentum: 0.9"
SOLVERS = {
    "Sgd": "sgd_param { lr: 0.01 }",
    "SgdW": f"sgdw_param {{ {_MOMENTUM} wd: 0.001 }}",
    "Momentum": f"momentum_param {{ {_MOMENTUM} }}",
    "Lars": f"lars_param {{ {_MOMENTUM} coefficient: 0.1 eps: 1e-6 }}",
    "Nesterov": f"nesterov_param {{ {_MOMENTUM} }}",
    "Adadelta": "adadelta_param { lr: 0.5 decay: 0.9 eps: 1e-4 }",
    "Adagrad": "adagrad_param { lr: 0.01 eps: 1e-4 }",
    "AdaBelief": f"adabelief_param {{ {_ADAM} }}",
    "AdaBelief_max": f"adabelief_param {{ {_ADAM} amsgrad: true }}",
    "RMSprop": "rmsprop_param { lr: 0.002 decay: 0.9 eps: 1e-4 }",
    "RMSpropGraves": "rmsprop_graves_param { lr: 0.002 decay: 0.9 momentum: 0.5 eps: 1e-3 }",
    "Adam": f"adam_param {{ {_ADAM} }}",
    "AdamW": f"adamw_param {{ {_ADAM} wd: 0.001 }}",
    "AdaBound": f"adabound_param {{ {_ADAM} final_lr: 0.1 gamma: 0.001 }}",
    "Adamax": f"adamax_param {{ {_ADAM} }}",
    "AMSGRAD": f"amsgrad_param {{ {_ADAM} }}",
    "AMSBound": f"amsbound_param {{ {_ADAM} final_lr: 0.1 gamma: 0.001 }}",
}


def solver(name):
    return f'type: "{name.partition("_")[0]}" {SOLVERS[name]} {_COSINE}'


def _every_solver():
    parts = [optimizer(name, solver(name)) for name in SOLVERS]
    return recipes.networks() + "".join(parts) + monitor()


def _in_intervals():
    trains = optimizer("O", solver("Adam"), "update_interval: 2 start_iter: 4")
    return recipes.networks() + trains + monitor()


def _adversarial():
    """As in Console's sample, one optimizer finds the worst noise and the next trains with it."""
    weights = recipes.weights()
    drawn = 'initializer { type: "Normal" multiplier: 1 }'
    memory = [variable(name, (-1, 3), more=drawn) for name in ("grad", "grad_2")]
    buffers = dict.fromkeys(("x", "n", "r", "moved"), (-1, 3))
    buffers |= dict.fromkeys(("a", "h", "a2", "h2"), (-1, 4))
    buffers |= dict.fromkeys(("y", "y2", "fixed", "loss"), (-1, 2))
    functions = [
        function("Add2", "x r", "moved"),
        *(
            each
            for x, n in (("x", ""), ("moved", "2"))
            for each in (
                function("Affine", f"{x} one/W one/b", f"a{n}", base_axis=1),
                function("Tanh", f"a{n}", f"h{n}"),
                function("Affine", f"h{n} two/W two/b", f"y{n}", base_axis=1),
            )
        ),
        function("Unlink", "y", "fixed"),
        function("SquaredError", "y2 fixed", "loss"),
    ]
    text = recipes.networks() + optimizer("O", solver("Adam"))
    for name, reads, trains, columns in (
        ("Estimate", "n grad", ["grad"], {"x": "x", "n": "n"}),
        ("Smooth", "grad grad_2", ["grad", "grad_2", *recipes.NAMES], {"x": "x"}),
    ):
        noise = function("VATNoise", reads, "r", base_axis=1, eps=0.5)
        text += network(name, buffers, weights, *memory, noise, *functions, batch_size=4)
        role = optimizer(name, solver("Adam"), trains=trains, columns=columns)
        text += role.replace('network_name: "Main"', f'network_name: "{name}"')
    backward = 'need_back_propagation: true loss_variable { variable_name: "loss" }'
    text += executor("estimate", "Estimate", ["x", "n"], ["y"], backward)
    return text + executor("noise", "Smooth", [], ["r"]) + monitor()


# The text, the rows of its dataset, and the epoch after which it is stopped.
PROJECTS = {
    "every_solver": (_every_solver, 10, 5),
    "in_intervals": (_in_intervals, 11, 7),
    "adversarial": (_adversarial, 10, 5),
}


def write(project, epochs=EPOCHS):
    """Writes ``model.nntxt``, ``weights.h5`` and ``train.csv`` into the working directory."""
    text, count, _ = PROJECTS[project]
    x, y = recipes.rows(count)
    recipes.write_csv("train.csv", x=x, y=y, n=np.roll(x, 1, 0))
    nnp.save_parameters("weights.h5", recipes.weights())
    config = f"training_config {{ max_epoch: {epochs} iter_per_epoch: 4 save_best: true }}\n"
    context = 'global_config { default_context { backends: "cpu:float" '
    context += 'array_class: "CpuCachedArray" device_id: "0" } }\n'
    Path("model.nntxt").write_text(context + config + dataset() + text())


def train(python, out, *options):
    Path(out).mkdir(exist_ok=True)
    code = "from nnabla.utils.cli.cli import main; main()"
    subprocess.run([python, "-I", "-c", code, "train", "-o", out, *options], check=True)


_AS_PROTOBUF = """
from types import SimpleNamespace as Holder
from nnabla.utils import load
from nnabla.utils.cli.utility import save_optimizer_states
found = load.load(["stopped/results_current_5.nnp"], prepare_data_iterator=False).optimizers
config = Holder(optimizers={name: Holder(optimizer=each) for name, each in found.items()})
save_optimizer_states("all", ".protobuf", config)
"""


def run(python, project):
    """Leaves the folders ``stopped`` and ``whole``, and for one project its states as protobuf."""
    for out, epochs in ("stopped", PROJECTS[project][2]), ("whole", EPOCHS):
        write(project, epochs)
        train(python, out, "-c", "model.nntxt", "-p", "weights.h5")
    if project == "every_solver":
        subprocess.run([python, "-I", "-c", _AS_PROTOBUF], check=True)


def replay(project):
    """Leaves what `run` does, from the record."""
    write(project)
    with zipfile.ZipFile(DATA) as record:
        for name in record.namelist():
            if name.startswith(f"{project}/"):
                (path := Path(name.partition("/")[2])).parent.mkdir(exist_ok=True)
                path.write_bytes(record.read(name))


def main(python):
    with zipfile.ZipFile(DATA, "w", zipfile.ZIP_DEFLATED) as record:
        for project in PROJECTS:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                run(python, project)
                for pattern in "*/*.nnp", "stopped/*.yml", "*.optimizer":
                    for path in sorted(Path().glob(pattern)):
                        record.write(path, f"{project}/{path.as_posix()}")


if __name__ == "__main__":
    main(sys.argv[1])
