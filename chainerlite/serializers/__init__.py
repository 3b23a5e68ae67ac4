"""Saving and loading models, optimizers, summaries and trainers, as npz, HDF5 or safetensors.

Use `save_npz` and `load_npz` unless you need another format. Chainer's npz and HDF5 files load
here, and those that are written here load in Chainer 7.8.1.

.. rubric:: Keys

A key is a path such as ``predictor/l1/W``. Those of a trainer are Chainer's:

- ``updater/model:main/...`` holds the parameters and persistent values. Give
  ``"updater/model:main/"`` as ``path`` to load the model alone.
- ``updater/optimizer:main/...`` holds ``t`` and ``epoch``, and each parameter's ``t`` and state.
- ``updater/iterator:main/...`` and ``updater/iteration`` hold the order of the examples, and the
  position after the last batch that was used.
- ``stop_trigger/...``, ``extensions/NAME/...`` and ``extension_triggers/NAME/...`` hold their
  state. If that of an interval trigger is missing, it starts afresh with a warning.
- ``_snapshot_elapsed_time`` holds the seconds so far.

Every other key contains ``_lite``, and Chainer passes it by.

.. rubric:: Loading a trainer

A trainer gets back its random state. To go on with other random numbers, load it with
``ignore_names="_lite/random"``. A split or a fold that was drawn without a seed is restored. So is
a hyperparameter, a batch size or a frozen layer that the run had changed, unless you have edited
its starting value or assign it after the load.

Your own links, updaters, hooks, triggers and extensions get back their NumPy generators, and their
numbers if nothing else in them has changed. For other state, give them a ``serialize``, which
`AbstractSerializer` explains. With the ``autoload`` of `snapshot`, that is loaded both before and
after an extension's ``initialize``.

After a snapshot that was taken on an error, the only extension that is called again for that
iteration is an `Evaluator` or a `FailOnNonNumber` that raised.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
