"""Extensions that evaluate, log, print, plot, schedule and save. Add them with `Trainer.extend`.

An extension that averages, such as `LogReport`, runs in every iteration and takes its interval as
its own argument ``trigger``. (If `Trainer.extend` is given a trigger for it too, it still sees
every iteration, and acts only when that one fires.) The others run when the trigger given to
`Trainer.extend` fires, and each says what its default is. File names are relative to
``trainer.out``.

The extensions named ``...Shift`` are schedules, which set a hyperparameter such as ``lr``. In their
formulas ``t`` is the number of times that the schedule has been called. It is 0 for the first
update, and counts iterations unless `Trainer.extend` is given another trigger. Several schedules of
one value combine, in whichever order they were added:

- A `WarmupShift` holds until it ends.
- Of several `LinearShift` ramps, the one that moved last gives the value.
- The others are decays. Their factors ``value / init`` multiply that value and each other. A decay
  with no ``init`` starts where the ramp or the warm-up leaves off.

Two warm-ups, two ramps for the same time, or decays from different values of ``init`` are a
ValueError. If other code sets the value too, the schedule replaces it at its next call, and warns
once.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
