"""What a snapshot holds beyond Chainer's entries, so that a resumed run is the unbroken one."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from chainerlite import optimizer_hooks
from chainerlite._autograd import Variable
from chainerlite.iterators._serial import Batching
from chainerlite.link._link import list_params
from chainerlite.link._stored_paths import stored_paths
from chainerlite.serializer import Deserializer, _is_in_memory, _lacks, _naming, _serialize_json
from chainerlite.training import _scalars
from chainerlite.utils import _random

# Raise it when an older release would misread a snapshot, and keep one of each in tests/data.
FORMAT = 2

# For each object that has settings, by a name for it, their values by their names.
Settings = dict[str, dict[str, Any]]


def iteration_of(trainer: Any) -> int:
    return getattr(trainer.updater, "iteration", 0)  # an updater of one's own need not count


def serialize_version(serializer: Any) -> int:
    """Returns the format. Chainer's snapshots and those of the first releases have 0."""
    if _lacks(serializer, "version"):
        return 0
    if (version := serializer("version", FORMAT)) > FORMAT:
        with _naming(serializer, "version"):
            raise ValueError(
                f"this snapshot has format {version}, and this release of chainerlite reads "
                f"formats up to {FORMAT}; upgrade chainerlite"
            )
    return version


def _owners(updater: Any) -> Iterator[tuple[str, Any, tuple[str, ...] | None]]:
    """Yields a name, an object, and which of its attributes are settings (None for all)."""
    iterators = getattr(updater, "_iterators", None)
    for name, iterator in iterators.items() if isinstance(iterators, dict) else ():
        if isinstance(iterator, Batching):
            yield f"iterator:{name}", iterator, ("batch_size",)
    for name, optimizer in updater.get_all_optimizers().items():
        if hasattr(optimizer, "_adopt"):
            optimizer._adopt(list_params(optimizer.target))
        rules = {
            name + path: getattr(param, "update_rule", None)
            for path, param in optimizer.target.namedparams()
        }
        for path, owner in {name: optimizer, **rules}.items():
            if hasattr(getattr(owner, "hyperparam", None), "__dict__"):
                yield path, owner.hyperparam, None
            if hasattr(owner, "enabled"):
                yield f"{path} rule", owner, ("enabled",)
            for key, hook in getattr(getattr(owner, "_hooks", None), "named", dict)().items():
                if isinstance(hook, optimizer_hooks._Hook):
                    yield f"{path} hook {key}", hook, None


def read_settings(updater: Any) -> Settings:
    """Returns them as `_scalars.encode` does."""
    return {
        path: _scalars.encode({k: v for k, v in vars(owner).items() if not names or k in names})
        for path, owner, names in _owners(updater)
    }


class _Change(NamedTuple):
    attributes: dict[str, Any]  # of the object that has the setting
    name: str
    before: dict[str, Any]  # empty if it had none
    loaded: Any


@dataclasses.dataclass
class Resumption:
    """What a load has put in place, and has to put back once extensions have been initialized."""

    iteration: int
    changes: list[_Change]
    stored: dict[str, Settings] | None = None  # "at_start" and "now", to choose the changes again
    random_state: dict[str, Any] | None = None
    after_initializing: list[Callable[[], None]] = dataclasses.field(default_factory=list)

    def undo_settings(self) -> list[_Change]:
        """Returns what it undid. What the script has assigned since the load stays."""
        undone = [each for each in self.changes if each.attributes.get(each.name) is each.loaded]
        for change in undone:
            change.attributes.pop(change.name, None)
            change.attributes.update(change.before)
        return undone

    def apply_settings(self) -> None:
        for change in self.changes:
            change.attributes[change.name] = change.loaded

    def apply(self) -> None:
        self.apply_settings()
        if self.random_state is not None:
            _random.set_global_state(self.random_state)


def _scripts_settings(trainer: Any) -> Settings:
    """Returns the settings as the script gave them: those at the start of `run`, or so far."""
    if trainer._started is not None:
        return trainer._settings_at_start
    undone = trainer._resumption.undo_settings() if trainer._resumption else []
    settings = read_settings(trainer.updater)
    for change in undone:
        change.attributes[change.name] = change.loaded
    return settings


def note_the_start(trainer: Any) -> None:
    """The script has had its say, so this is when its settings can be told from the run's."""
    settings = _scripts_settings(trainer)
    if (resumption := fresh_resumption(trainer)) and resumption.stored:
        loaded = {(id(each.attributes), each.name) for each in resumption.changes}
        assigned = loaded - {
            (id(each.attributes), each.name) for each in resumption.undo_settings()
        }
        changes = _changes(trainer, settings, **resumption.stored)
        resumption.changes = [c for c in changes if (id(c.attributes), c.name) not in assigned]
        resumption.apply_settings()
    trainer._settings_when_made, trainer._settings_at_start = trainer._settings_at_start, settings


def serialize_run(trainer: Any, serializer: Any, version: int) -> None:
    """Saves or loads the hyperparameters and the random state. It comes last in a load."""
    if _is_in_memory(serializer):
        trainer._resumption = serializer("resumption", trainer._resumption)
        owners = [
            (vars(each), dict(vars(each)), names) for _, each, names in _owners(trainer.updater)
        ]
        for attributes, saved, names in serializer("settings", owners):
            if names is None:
                attributes.clear()
            attributes.update({k: v for k, v in saved.items() if not names or k in names})
        _random.set_global_state(serializer("random", _random.get_global_state()))
        return
    if isinstance(serializer, Deserializer):
        if trainer._resumption is not None:  # from an earlier load
            trainer._resumption.undo_settings()
        trainer._resumption = Resumption(iteration_of(trainer), [])

    renames = _renames(trainer.updater, serializer["order"])

    def restore_settings(stored: dict[str, Settings]) -> None:
        stored = {when: _renamed(stored[when], renames) for when in ("at_start", "now")}
        if version == 1:  # whose run took its settings when the Trainer was made
            made = trainer._settings_when_made or trainer._settings_at_start
            trainer._resumption.changes = list(_changes(trainer, made, **stored))
        else:
            ours = _scripts_settings(trainer)
            trainer._resumption.changes = list(_changes(trainer, ours, **stored))
            trainer._resumption.stored = stored
        trainer._resumption.apply()

    def restore_random(state: dict[str, Any]) -> None:
        trainer._resumption.random_state = state
        _random.set_global_state(state)

    settings = {"at_start": trainer._settings_at_start, "now": read_settings(trainer.updater)}
    _serialize_json(serializer, "hyperparameters", settings, restore_settings)
    _serialize_json(serializer, "random", _random.get_global_state(), restore_random)


def _renames(updater: Any, serializer: Any) -> dict[str, str]:
    """Returns the name that each parameter has here, by the one that it has in the file."""
    renames: dict[str, str] = {}
    for name, optimizer in updater.get_all_optimizers().items():
        stored = stored_paths(optimizer.target, serializer[name])
        renames |= {name + stored(path): name + path for path, _ in optimizer.target.namedparams()}
    return renames


def _renamed(settings: Settings, renames: dict[str, str]) -> Settings:
    parts = ((key.partition(" "), values) for key, values in settings.items())
    return {renames.get(head, head) + gap + tail: values for (head, gap, tail), values in parts}


def _changes(
    trainer: Any, script: Settings, at_start: Settings, now: Settings
) -> Iterator[_Change]:
    """Yields the settings that this script starts as the saved run did. The others were edited."""
    for path, owner, names in _owners(trainer.updater):
        ours, theirs = (each.get(path, {}) for each in (script, at_start))
        attributes = vars(owner)
        for name, value in _scalars.decode(now.get(path, {})).items():
            if ours.get(name) == theirs.get(name) and (not names or name in names):
                before = {name: attributes[name]} if name in attributes else {}
                yield _Change(attributes, name, before, value)


@contextlib.contextmanager
def initializing(trainer: Any) -> Iterator[None]:
    """A block for the extensions' ``initialize``, which an unbroken run went through long ago.

    In it they find the hyperparameters that the script gave, which a schedule takes for its
    starting point. Whatever they set or draw is then replaced by what the snapshot holds.
    """
    if resumption := fresh_resumption(trainer):
        resumption.changes = resumption.undo_settings()
    yield
    if resumption := fresh_resumption(trainer):  # one of them may have loaded a snapshot
        while resumption.after_initializing:
            resumption.after_initializing.pop(0)()
        resumption.apply()


def fresh_resumption(trainer: Any) -> Resumption | None:
    """Returns what was loaded, if the trainer has not made an update since."""
    found = getattr(trainer, "_resumption", None)
    is_fresh = isinstance(found, Resumption) and found.iteration == iteration_of(trainer)
    return found if is_fresh else None


def serialize_carried(models: Mapping[str, Any], serializer: Any) -> None:
    """Saves or loads what links such as ``L.LSTM`` carry from one call to the next."""
    for name, model in models.items():
        links = model.namedlinks() if hasattr(model, "namedlinks") else ()
        carriers = [pair for pair in links if getattr(pair[1], "_carried_variables", ())]
        stored = stored_paths(model, serializer[name]) if carriers else str
        for path, link in carriers:
            for attribute in link._carried_variables:
                key = name + stored(f"{path.rstrip('/')}/{attribute}")
                state = getattr(link, attribute)
                if _is_in_memory(serializer):
                    setattr(link, attribute, serializer(key, state))
                elif not isinstance(serializer, Deserializer):
                    serializer(key, getattr(state, "array", state))
                elif serializer._holds(key):
                    setattr(link, attribute, _load_variable(serializer, key, link._location))


def _load_variable(deserializer: Any, key: str, device: Any) -> Variable | None:
    if (array := deserializer(key, None)) is None:
        return None
    with _naming(deserializer, key):
        if array.dtype.kind != "f":
            raise TypeError(f"needs floats, got {array.dtype}")
    return Variable(device.send(array))


def serialize_gradients(models: Mapping[str, Any], serializer: Any, wanted: bool) -> None:
    """Saves them if they are ``wanted``, and loads those that were saved."""
    for name, model in models.items():
        is_stored = wanted or isinstance(serializer, Deserializer)
        stored = stored_paths(model, serializer[name]) if is_stored else str
        for own_path, param in model.namedparams(False):
            path = stored(own_path)
            if _is_in_memory(serializer):
                param._grad = serializer(name + path, (param._grad,))[0]
            elif not isinstance(serializer, Deserializer):
                if wanted and param.grad is not None:
                    serializer(name + path, param.grad)
            elif serializer._holds(name + path):
                zeros = param._location._full(param.shape, 0, param.dtype)
                param.grad = serializer(name + path, zeros)
