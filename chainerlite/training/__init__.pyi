from . import extensions as extensions, triggers as triggers, updaters as updaters
from ._log_reading import load_log as load_log
from ._loop import Loop as Loop
from ._trainer import Trainer as Trainer
from .extension import (
    PRIORITY_EDITOR as PRIORITY_EDITOR,
    PRIORITY_READER as PRIORITY_READER,
    PRIORITY_WRITER as PRIORITY_WRITER,
    Extension as Extension,
    make_extension as make_extension,
)
from .triggers import IntervalTrigger as IntervalTrigger, get_trigger as get_trigger
from .updaters import (
    ParallelUpdater as ParallelUpdater,
    StandardUpdater as StandardUpdater,
    Updater as Updater,
)
