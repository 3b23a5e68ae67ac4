"""Opens nnabla's and Neural Network Console's files as links, to run, train and save."""

from chainerlite import _lazy
from chainerlite.nnp import _converters  # noqa: F401 (they register themselves)

_FOR_THE_COMMAND = """ImageWriter RESULTS SNAPSHOT class_legend describe evaluate load_snapshot
    predict_chunks prediction_lines read_chunks split_models_and_inputs with_classes
    write_onnx write_predictions"""

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, unlisted=_FOR_THE_COMMAND)
