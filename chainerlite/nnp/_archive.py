"""Nnp, the networks, parameters and recipes that some files hold together."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from chainerlite._errors import listed
from chainerlite._io.files import is_path
from chainerlite.inference._options import Options
from chainerlite.nnp import _saving
from chainerlite.nnp._data import class_names
from chainerlite.nnp._data.feeding import Feeds
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import parameter_files, reading
from chainerlite.nnp._graph.records import TrainingConfig, record
from chainerlite.nnp._running.catalog import ROLES, Catalog
from chainerlite.nnp._running.cut import cut
from chainerlite.nnp._running.executor import Executor
from chainerlite.nnp._running.network import Network, as_names
from chainerlite.nnp._running.stored_parameter import StoredParameter
from chainerlite.nnp._training import solver_states, trainers
from chainerlite.nnp._training.monitor import Monitor
from chainerlite.nnp._training.optimizer import Optimizer
from chainerlite.nnp._training.starting import Start
from chainerlite.training import Trainer


class Nnp:
    """The contents of nnabla's files: networks, their parameters, and how to run and train them.

    All the networks of one Nnp share their layers, so training one of them trains the others.

    Nothing is extracted to disk or fetched, and links in HDF5 files are not followed. A file with
    missing parameters, unsupported functions or a cycle can still be opened and inspected. Asking
    for a network that needs those raises an `NnpError`, which names them all.

    Args:
        *sources: Paths, bytes or file objects of ``.nnp``, ``.nntxt``, ``.prototxt``,
            ``.protobuf``, ``.pb`` or ``.h5`` files, in any order. Where two define the same name,
            the later one holds.
        options: An `Options`. Its ``graph`` and ``weights``, if it has any, are read first.

    >>> from chainerlite import nnp
    >>> text = b'''network { name: "net" variable { name: "x" }
    ...     function { type: "ReLU" input: "x" output: "y" } }'''
    >>> archive = nnp.Nnp(text)  # or nnp.Nnp("model.nnp")
    >>> archive.get_network_names()
    ['net']
    >>> archive.get_network("net")(np.float32([-1, 2])).array.tolist()
    [0.0, 2.0]
    """

    # The classes that it was last trained on, and the layers that it had then.
    _trained: tuple[Iterable[str], dict[str, Any]] = (), {}

    def __init__(self, *sources: Any, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise TypeError(f"Nnp: options must be an Options, got {type(options).__name__}")
        options = options or Options()
        self._catalog = catalog = Catalog(options)
        self._feeds = Feeds(catalog)
        # The optimizers and monitors so far, each after the message and the graph it was made of.
        self._fed_networks: dict[tuple[str, str], tuple[Any, Any, Any]] = {}
        for source in *filter(None, (options.graph, options.weights)), *sources:
            self.add(source)

    def __str__(self) -> str:
        return str(self._catalog)

    def __repr__(self) -> str:
        return f"<Nnp of {self}: networks {listed(self.get_network_names())}>"

    def add(self, source: Any) -> Self:
        """Reads one more ``source``, which is a path, bytes or a file object, and returns this Nnp.

        If reading fails, nothing has changed.
        """
        self._catalog.add(source)
        return self

    def get_class_names(self) -> list[str]:
        """Returns the name of each class by its number, as the folders that it was trained on had.

        The list is empty if they are unknown, or if a layer has been replaced since.
        """
        (names, parts), store = self._trained, self._catalog.store
        if names and all(store.parts.get(key) is part for key, part in parts.items()):
            return list(names)
        return [] if store.replaced else class_names.in_members(self._catalog.others)

    # Networks

    def get_network_names(self) -> list[str]:
        """Returns the names that `get_network` takes, in the file's order."""
        return list(self._catalog.named["network"])

    def get_network(
        self,
        name: str,
        inputs: str | Iterable[str] | None = None,
        outputs: str | Iterable[str] | None = None,
    ) -> Network:
        """Returns one of the networks, or a part of it, as a `Network`.

        By default it has the inputs and outputs of the first executor that runs it. If none does,
        the inputs are the variables that no function writes, and the outputs those that none reads.

        Args:
            name: The file's name for the network.
            inputs: The names of the variables to feed instead, or one name.
            outputs: The names of the variables to return instead, or one name. A network that is
                cut in either way has only the layers between its inputs and its outputs.
        """
        graph = self._catalog.graph(name)
        roles = [role for role in self._catalog.roles(*ROLES) if role.network_name == graph.name]
        given, wanted = (None if each is None else as_names(each) for each in (inputs, outputs))
        return self._catalog.network(graph, cut(graph, roles, given, wanted))

    # Parameters

    def get_parameters(self) -> dict[str, StoredParameter]:
        """Returns a `StoredParameter` for each parameter, by the file's names and in its order.

        Their arrays are views of what the networks' links hold, so writing to one changes the
        model.
        """
        self._catalog.settle()
        store = self._catalog.store
        return {name: StoredParameter(store, name) for name in store.names()}

    def save_parameters(self, file: Any, extension: str | None = None) -> None:
        """Writes the parameters alone, without the networks.

        ``file`` is a path or a binary file object, and ``extension`` chooses HDF5 or protobuf, as
        for the function `chainerlite.nnp.save_parameters`.
        """
        parameter_files.save_parameters(file, self.get_parameters(), extension)

    def save(self, file: Any) -> None:
        """Writes everything as one ``.nnp``, which nnabla reads too.

        ``file`` is a path or a binary file object. If saving fails, a file at that path is
        unchanged.

        Every network gets the shapes, settings and biases of the links that have been assigned to
        it. Each such link must be of the kind that it replaced. An optimizer that has run saves its
        solver's state, and a dataset's relative path is made relative to the new file. Other
        members of the archive are kept, except that the stored solver states and the names of
        classes are dropped once a layer has been replaced.
        """
        made = self._fed_networks.items()
        optimizers = {name: fed for (kind, name), (*_, fed) in made if kind == "optimizer"}
        names = class_names.as_members(self.get_class_names())
        self._save(file, solver_states.members(optimizers, self._catalog) | names)

    def _save(
        self, file: Any, members: dict[str, bytes], config: TrainingConfig | None = None
    ) -> None:
        suffix = Path(file).suffix.lower() if is_path(file) else ".nnp"
        if suffix != ".nnp" and suffix in reading.KINDS:
            raise NnpError(f"save: it writes a .nnp, got {suffix!r}; see save_parameters")
        catalog = self._catalog
        message, store, others = catalog.whole_message(), catalog.store, catalog.others
        for field, value in config._asdict().items() if config else ():
            setattr(message.training_config, field, value)
        with blaming("save"):
            parameters = parameter_files.as_stored(self.get_parameters())
            if store.replaced:
                _saving.follow_links(message, catalog.graphs, store, catalog.options.size_limit)
                others = _without_the_outdated(others)
        for dataset in message.dataset if is_path(file) else ():
            _saving.rebase(dataset, catalog.folders[dataset.name], Path(file).absolute().parent)
        _saving.write(file, message, parameters, others | members)

    # Executors

    def get_executor_names(self) -> list[str]:
        """Returns the names that `get_executor` takes, in the file's order."""
        return list(self._catalog.named["executor"])

    def get_executor(self, name: str) -> Executor:
        """Returns the `Executor` called ``name``, which runs a network as the file says."""
        message = self._catalog.message("executor", name)
        with blaming(f"executor {message.name!r}"):
            return Executor(message, self._catalog.network_for(message, message.output_variable))

    # Training

    def get_training_config(self) -> TrainingConfig:
        """Returns the file's `TrainingConfig`, which says how long to train."""
        return record(TrainingConfig, self._catalog.settings.training_config)

    def get_dataset_names(self) -> list[str]:
        """Returns the names of the file's datasets, which `set_dataset` takes."""
        return list(self._catalog.named["dataset"])

    def set_dataset(self, name: str, path: str | os.PathLike[str]) -> None:
        r"""Points one of the file's datasets at a CSV file, or at a folder of images.

        A dataset is opened when training first needs it. A relative path that is stored in the
        model starts at the model's folder. Nothing is fetched from a URL.

        **A CSV file** has a header, and a row for each example. In the header:

        - ``name``, ``name:label`` and ``name:label;cat;dog`` all mean the column ``name``, in any
          letter case.
        - ``x__0``, ``x__1`` and so on are the elements of one vector ``x``, in the order of their
          indexes.
        - A column that starts with ``#``, or that no variable asks for, is not read.

        A cell holds a number, which has the shape ``(1,)``, or the path of a file. A ``.csv`` or
        ``.npy`` file gives its numbers, and an image its pixels, as `chainerlite.nnp` describes. A
        ``.wav`` file needs SciPy, and gives its unscaled numbers as ``(samples, channels)``.

        Those paths start at the dataset's folder, and may have backslashes and any letter case. An
        absolute path from another machine is looked for by its end, so ``C:\data\cat\1.png`` finds
        ``cat/1.png`` beside the CSV file, unless several files would fit.

        A byte order mark, any line ending, blank rows, spaces, up to 20 rows of title, and
        semicolons or tabs with decimal commas are all accepted. These are errors that name the
        line: an empty cell, a row of another length or shape, a missing file, a label that the loss
        cannot take, and a ``1,234`` that could be in thousands. A batch may have up to 65,536 rows,
        or as many as its dataset.

        **A folder** has a folder of images for each class, as in ``train/cat/1.png``. It suits a
        network that takes one image and one label. Other files and deeper folders are left out, and
        the logger ``chainerlite.nnp`` names them. If the names of the classes are all numbers,
        those are the labels. Otherwise the sorted names are numbered from 0, and all datasets and a
        resumed run must have the same ones. Training then keeps them in ``results.nnp``, as a JSON
        list in the member ``chainerlite_classes.json``, and the commands print them for a model
        with one score for each. More classes than the loss has are an error.

        Args:
            name: One of `get_dataset_names`. Optimizers that name no dataset read "Training", and
                such monitors "Validation".
            path: The CSV file or the folder.
        """
        if not is_path(path):
            raise TypeError(f"set_dataset: needs a CSV file's path, got {type(path).__name__}")
        self._feeds.point(name, os.fspath(path))

    def get_optimizer_names(self) -> list[str]:
        """Returns the names that `get_optimizer` takes, in the file's order."""
        return list(self._catalog.named["optimizer"])

    def get_optimizer(self, name: str) -> Optimizer:
        """Returns the `Optimizer` called ``name``, which is the same object each time.

        Its solver starts from the state that the file has for it, if there is any.
        """
        if (optimizer := self._optimizer(name))._is_new:
            optimizer._is_new = False
            solver_states.restore_or_warn({optimizer.name: optimizer}, self._catalog)
        return optimizer

    def _optimizer(self, name: str) -> Optimizer:
        more = self._catalog.store, self.get_training_config
        return self._fed_network(Optimizer, "optimizer", name, "loss_variable", *more)

    def get_monitor_names(self) -> list[str]:
        """Returns the names that `get_monitor` takes, in the file's order."""
        return list(self._catalog.named["monitor"])

    def get_monitor(self, name: str) -> Monitor:
        """Returns the `Monitor` called ``name``, which measures a network over a dataset."""
        return self._fed_network(Monitor, "monitor", name, "monitor_variable")

    def _fed_network(self, make: Any, kind: str, name: str, outputs: str, *more: Any) -> Any:
        message = self._catalog.message(kind, name)
        with blaming(f"{kind} {message.name!r}", ValueError):
            graph = self._catalog.graph(message.network_name)
            old_message, old_graph, fed = self._fed_networks.get((kind, message.name), (None,) * 3)
            if old_message is not message or old_graph is not graph:
                network = self._catalog.network_for(message, getattr(message, outputs))
                fed = make(message, network, self._feeds, *more)
                self._fed_networks[kind, message.name] = message, graph, fed
        return fed

    def get_trainer(
        self,
        out: str | os.PathLike[str] = "result",
        *,
        max_epoch: int | None = None,
        iter_per_epoch: int | None = None,
        monitor_interval: int | None = None,
        resume: bool = False,
        quiet: bool = False,
    ) -> Trainer:
        r"""Returns a `Trainer` that runs all the file's optimizers and monitors.

        Each iteration updates every optimizer once, in the file's order. The monitors run after
        epochs 1 to 5, after every ``monitor_interval``-th and after the last. A loss that is not
        finite stops the run with an error, and the files keep the epochs before it. After the run,
        this Nnp holds the last weights.

        Each call starts the batches afresh, from the weights as they are. The solvers start from
        the file's state until it has been trained on, and afresh after that. That state is read
        from ``*.optimizer`` members in HDF5 or protobuf, from such files given beside the model,
        from a member ``optimizer.protobuf``, and from a solver's ``states``. State that is damaged
        or does not fit is an error with ``resume``, and is otherwise left out with a warning.

        With ``resume``, the run goes on from the first of these that exists:

        1. ``snapshot.npz`` in ``out``, unless nnabla has trained further since it was taken.
        2. ``results_current_N.nnp`` in ``out``, at epoch N. nnabla saves solver state only in every
           fifth epoch, so if this file has none, the folder's best model is taken if it has some
           and is within 11 epochs. Otherwise the solvers start afresh.
        3. ``results.nnp`` or ``results_best_N.nnp`` in ``out``, at the epoch that its solvers'
           steps or its name tell. With neither, only its weights are used. If it cannot be read, it
           is passed over with a warning.
        4. The solver state in this Nnp, at its epoch. If that has reached ``max_epoch``, or the run
           had another ``iter_per_epoch``, the state is not used and training starts at epoch 1. It
           also starts there after a layer has been replaced.

        The logger ``chainerlite.nnp`` says why any state is not used. With ``save_best``, the
        earlier best model is measured again, and stays in ``results.nnp`` until an epoch is better.
        A folder whose run has reached ``max_epoch`` is left as it is.

        Args:
            out: The folder for ``results.nnp``, ``results_current_N.nnp``, ``log``, ``plot.png``
                and ``snapshot.npz``. The ``.nnp`` files hold the solvers' state, the run's
                ``max_epoch`` and ``iter_per_epoch``, and its iteration in the member
                ``chainerlite_run.json``. The plot is drawn at most every 10 seconds, and at the
                end.
            max_epoch, iter_per_epoch, monitor_interval: Counts to use in place of those of the
                file's `TrainingConfig`.
            resume: Go on with an earlier run, as above.
            quiet: Print no table and no progress bar.

        This model fits a line through two points:

        >>> from pathlib import Path
        >>> from chainerlite import nnp
        >>> text = b'''
        ... network { name: "Main" batch_size: 2
        ...   variable { name: "x" type: "Buffer" shape { dim: [-1, 1] } }
        ...   variable { name: "t" type: "Buffer" shape { dim: [-1, 1] } }
        ...   variable { name: "line/W" type: "Parameter" shape { dim: [1, 1] } }
        ...   function { name: "line" type: "Affine" input: ["x", "line/W"] output: "y"
        ...              affine_param { base_axis: 1 } }
        ...   function { name: "error" type: "SquaredError" input: ["y", "t"] output: "loss" } }
        ... optimizer { name: "Optimizer" network_name: "Main"
        ...   solver { type: "Sgd" sgd_param { lr: 0.125 } }
        ...   data_variable { variable_name: "x" data_name: "x" }
        ...   data_variable { variable_name: "t" data_name: "y" }
        ...   loss_variable { variable_name: "loss" }
        ...   parameter_variable { variable_name: "line/W" learning_rate_multiplier: 1 } }'''
        >>> archive = nnp.Nnp(text, options=nnp.Options(initialize_missing=True))
        >>> _ = Path("points.csv").write_text("x,y\n1,3\n-1,-3\n")
        >>> archive.set_dataset("Training", "points.csv")
        >>> archive.get_trainer(max_epoch=5, iter_per_epoch=10, quiet=True).run()
        >>> round(nnp.load_parameters("result/results.nnp")["line/W"].array.item(), 3)
        3.0
        """
        self._catalog.message("optimizer", None)
        config = trainers.configured(
            self.get_training_config(),
            max_epoch=max_epoch,
            iter_per_epoch=iter_per_epoch,
            monitor_interval=monitor_interval,
        )
        start = Start(self._catalog, config, out, resume)
        optimizers = list(map(self._optimizer, self.get_optimizer_names()))
        monitors = list(map(self.get_monitor, self.get_monitor_names()))
        updater = trainers.FileUpdater(optimizers, monitors, self._catalog.store, config, start)
        self._catalog.others = _without_the_outdated(self._catalog.others)
        self._trained = updater.classes, dict(self._catalog.store.parts)

        def save(path: str, members: dict[str, bytes]) -> None:
            self._save(path, members | class_names.as_members(updater.classes), updater.config)

        return trainers.trainer_for(updater, save, out, quiet)


def _without_the_outdated(members: dict[str, bytes]) -> dict[str, bytes]:
    """Drops what holds for the weights as they were: the classes' names."""
    return {name: data for name, data in members.items() if not name.endswith(class_names.MEMBER)}


def load_parameters(source: Any, options: Options | None = None) -> dict[str, StoredParameter]:
    """Reads the parameters of a file, and returns a `StoredParameter` for each by its name.

    ``source`` is a path, bytes or a file object, of any kind that `Nnp` opens. ``options`` is an
    `Options`, for example with a higher ``size_limit``.
    """
    return Nnp(source, options=options).get_parameters()
