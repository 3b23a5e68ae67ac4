"""What a snapshot holds beyond Chainer's entries, so that a resumed run is the unbroken one."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from chainerlite import optimizer_hooks
from chainerlite._io.state import Json, State, Stored
from chainerlite.iterators._serial import Batching
from chainerlite.link._link import Link, list_params
from chainerlite.link._stored_paths import orders_to_save, stored_paths
from chainerlite.optimizer._hooks import Hooks
from chainerlite.training import _scalars
from chainerlite.utils import _random

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

# Raise it when an older release would misread a snapshot, and keep one of each in tests/data.
FORMAT = 2

# For each object that has settings, by a name for it, their values by their names.
Settings = dict[str, dict[str, Any]]


def iteration_of(trainer: Trainer) -> int:
    return getattr(trainer.updater, "iteration", 0)  # an updater of one's own need not count


def format_of(stored: Stored) -> int:
    """Chainer's snapshots and those of the first releases have format 0."""
    if (version := stored.optional("version", 0)) > FORMAT:
        reads = f"this release of chainerlite reads formats up to {FORMAT}; upgrade chainerlite"
        stored.refuse("version", f"this snapshot has format {version}, and {reads}")
    return version


def models_of(updater: Any) -> dict[str, Any]:
    return {name: optimizer.target for name, optimizer in updater.get_all_optimizers().items()}


def _owners(updater: Any) -> Iterator[tuple[str, Any, tuple[str, ...] | None]]:
    """Yields a name, an object, and which of its attributes are settings (None for all)."""
    iterators = getattr(updater, "_iterators", None)
    for name, iterator in iterators.items() if isinstance(iterators, dict) else ():
        if isinstance(iterator, Batching):
            yield f"iterator:{name}", iterator, ("batch_size",)
    for name, optimizer in updater.get_all_optimizers().items():
        rules = {}
        if isinstance(target := optimizer.target, Link):
            if hasattr(optimizer, "_adopt"):
                optimizer._adopt(list_params(target))
            rules = {name + path: param.update_rule for path, param in target.namedparams()}
        for path, owner in {name: optimizer, **rules}.items():
            if hasattr(getattr(owner, "hyperparam", None), "__dict__"):
                yield path, owner.hyperparam, None
            if hasattr(owner, "enabled"):
                yield f"{path} rule", owner, ("enabled",)
            hooks = getattr(owner, "_hooks", None)
            for key, hook in hooks.named().items() if isinstance(hooks, Hooks) else ():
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
    after_initializing: list[Callable[[], Any]] = dataclasses.field(default_factory=list)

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


def _scripts_settings(trainer: Trainer) -> Settings:
    """Returns the settings as the script gave them: those at the start of `run`, or so far."""
    if trainer._started is not None:
        return trainer._settings_at_start
    undone = trainer._resumption.undo_settings() if trainer._resumption else []
    settings = read_settings(trainer.updater)
    for change in undone:
        change.attributes[change.name] = change.loaded
    return settings


def note_the_start(trainer: Trainer) -> None:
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


def run_to_save(trainer: Trainer) -> State:
    """Returns the hyperparameters and the random state."""
    settings = {"at_start": trainer._settings_at_start, "now": read_settings(trainer.updater)}
    models = models_of(trainer.updater).items()
    return {
        "order/": {f"{name}/": orders_to_save(model) for name, model in models},
        "hyperparameters": Json(settings),
        "random": Json(_random.get_global_state()),
    }


def load_run(trainer: Trainer, stored: Stored, version: int) -> None:
    renames = _renames(trainer.updater, stored["order"])
    settings = stored.json(
        "hyperparameters",
        lambda found: {when: _renamed(found[when], renames) for when in ("at_start", "now")},
    )
    random_state = stored.json("random", _random.checked_global_state)

    def resume() -> None:
        if trainer._resumption is not None:  # from an earlier load
            trainer._resumption.undo_settings()
        trainer._resumption = resumption = Resumption(iteration_of(trainer), [], None, random_state)
        if settings is not None:
            ours = _scripts_settings(trainer)
            if version == 1:  # whose run took its settings when the Trainer was made
                ours = trainer._settings_when_made or trainer._settings_at_start
            else:
                resumption.stored = settings
            resumption.changes = list(_changes(trainer, ours, **settings))
        resumption.apply()

    stored.then(resume, restorer(trainer))


def restorer(trainer: Trainer) -> Callable[[], None]:
    """Returns a function that puts the settings and the random state back as they are now."""
    resumption, random_state = trainer._resumption, _random.get_global_state()
    owners = [(vars(each), dict(vars(each)), names) for _, each, names in _owners(trainer.updater)]

    def undo() -> None:
        trainer._resumption = resumption
        _random.set_global_state(random_state)
        for attributes, before, names in owners:
            if names is None:
                attributes.clear()
            attributes.update({k: v for k, v in before.items() if not names or k in names})

    return undo


def _renames(updater: Any, stored: Stored) -> dict[str, str]:
    """Returns the name that each parameter has here, by the one that it has in the file."""
    renames: dict[str, str] = {}
    for name, model in models_of(updater).items():
        rename = stored_paths(model, stored[name])
        renames |= {name + rename(path): name + path for path, _ in model.namedparams()}
    return renames


def _renamed(settings: Settings, renames: dict[str, str]) -> Settings:
    for values in settings.values():
        _scalars.decode(values)  # a damaged one fails before anything has changed
    parts = ((key.partition(" "), values) for key, values in settings.items())
    return {renames.get(head, head) + gap + tail: values for (head, gap, tail), values in parts}


def _changes(
    trainer: Trainer, script: Settings, at_start: Settings, now: Settings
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
def initializing(trainer: Trainer) -> Iterator[None]:
    """A block for the extensions' ``initialize``, which an unbroken run went through long ago.

    In it they find the hyperparameters that the script gave, which a schedule takes for its
    starting point. Whatever they set or draw is then replaced by what the snapshot holds.
    """
    if resumption := fresh_resumption(trainer):
        resumption.changes = resumption.undo_settings()
    trainer._is_initializing = True
    try:
        yield
    finally:
        trainer._is_initializing = False
    if resumption := fresh_resumption(trainer):  # one of them may have loaded a snapshot
        while resumption.after_initializing:
            resumption.after_initializing.pop(0)()
        resumption.apply()


def fresh_resumption(trainer: Trainer) -> Resumption | None:
    """Returns what was loaded, if the trainer has not made an update since."""
    found = getattr(trainer, "_resumption", None)
    is_fresh = isinstance(found, Resumption) and found.iteration == iteration_of(trainer)
    return found if is_fresh else None
