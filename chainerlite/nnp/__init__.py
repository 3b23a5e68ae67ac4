"""Opens nnabla's and Neural Network Console's files as links, to run, train and save.

`Nnp` opens the files. It hands out each network as a `Network`, which is a Chain, and the file's
recipes for running one: an `Executor` predicts, an `Optimizer` trains and a `Monitor` measures.
`Predictor` runs a frozen copy of a network on any number of examples. `Options` holds the settings
of all these. It is described in `chainerlite.inference`, and can be imported from here too, as can
the types of its values.

The format of datasets is under `Nnp.set_dataset`. The rules below are shared by several classes and
by the ``chainerlite nnp`` commands.

.. rubric:: How image files are read

Training, monitors, the commands and the Predictor all read an image in the same way, with Pillow.
It may be a PNG, JPEG, BMP, GIF, TIFF, PGM, PPM or WebP file. It gets the channels that the network
takes, from grey to RGBA, with the channels first or last.

Whether the pixels are divided by 255 is decided by the first of these rules that applies, and
``chainerlite nnp info`` says which one did:

1. Class numbers, as in a mask for a SoftmaxCrossEntropy, are never divided. An image with a palette
   gives its indexes.
2. ``Options(scale_images=...)``, ``--scale-images`` or ``--no-scale-images`` decides, if given.
3. An executor that says ``no_image_normalization`` gets raw pixels.
4. The dataset that the model was trained on divides them, unless it too says
   ``no_image_normalization``.
5. A network that starts by scaling or centring raw pixels gets them raw. Any other gets them
   divided.

16-bit grey is divided by 65535, and 16-bit colour is read at 8 bits. As in nnabla, transparency and
a photo's orientation are not applied, and white in a 1-bit image is 1 before it is divided.

``Options(resize_images=True)``, or ``--resize``, gives what a viewer shows instead. It turns a
photo upright by its EXIF tag, and puts what is transparent on white unless the network takes alpha.
Then it stretches the image to the size of the input: bilinearly, or for a mask by the nearest
pixel, so that classes never blend. One example of that input must have the shape ``(C, H, W)``,
``(H, W, C)`` or ``(H, W)``.

.. rubric:: Where functions differ from nnabla's

Every setting of a function is honoured, or else refused by name. ``inplace`` changes no value.

- Random functions have nnabla's distributions, but not its streams of numbers. A ``seed`` of -1
  draws from ``numpy.random``. Any other seed repeats, and its position is saved with the network.
- With ``config.train`` off, crops and ImageAugmentation are centred, the other augmentations do
  nothing, and no stored state changes. A fixed scale still applies.
- SyncBatchNormalization takes the statistics of its own process.
- INQ restores its fixed weights from memory that is not saved. After a load it rounds them again,
  which gives the same values unless the last step moved one halfway to the next power of two.
- On a GPU, RoiAlign, non-maximum suppression and the functions whose output size depends on the
  data wait for the device.

In a few cases nnabla's CPU code gives NaN, crashes or departs from its own formula. The result
here is then the formula's:

- The gradients of Sort, BroadcastTo, ScatterNd's ``out``, SpectralNorm with ``test``,
  MeanSubtraction while it updates, and WarpByGrid on the last pixel; and at zeros, those of Prod,
  MulN, Sinc, Norm and ClipGradByNorm.
- The values of SigmoidCrossEntropy with soft targets, PadPackedSequence's ``padding_value``, ISTFT
  with an odd ``fft_size``, Einsum of three inputs, GroupNormalization with batch axes after the
  channels, and Shift beyond twice the size.
- Negative axes in Transpose and Gather, and bounds that are out of range in Slice and Shape.

These are refused, though nnabla takes some of them: negative padding, a kernel larger than its
padded input, a Norm with ``p`` below 1, unsorted lengths for packing, more than 1,000 iterations of
SpectralNorm, and a window of more than 65,536 elements that is also larger than its input.

.. rubric:: Details of the commands

``info`` exits with status 0 whenever the files could be read, even if they cannot be run. In any
command, a mistake prints one line, gives status 2 and leaves no file. Environment variables, as
`Options.from_env` reads them, give the defaults for the flags of ``predict`` and ``evaluate``.

``predict`` reads a ``.npy``, or a ``.csv`` with no header, as a batch or as one example. A model
with several inputs takes one such file for each, in order. A ``.wav`` or an image is one example,
and a dataset CSV has one in each row, in the columns that the executor names. ``--out`` writes:

- A ``.npy`` with the one output, or a ``.npz`` with each output under its name.
- A ``.csv`` with a row for each example: its name, its dataset's own columns, with ``--top`` its
  classes and scores, and every output value. An output with the name of a column gets a ``'`` after
  that name. Text that a spreadsheet would run as a formula gets a ``'`` in front.

``--images`` writes PNG files in the range of the input's pixels. A Softmax over each pixel's
classes gives a mask of class numbers.

``evaluate --json`` prints one object, with the confusion matrix, and null for what is undefined.

``convert`` keeps the file's names for inputs and outputs, and makes them all float32, word numbers
included. If the model depends on its batch size, as with a Reshape that spells it out, the ONNX
file takes only the stored size. It refuses a model that draws random numbers when it predicts, an
executor with several evaluations, and a function that cannot be exported, such as NonZero or
NmsDetection2d. ``--output`` can cut the network before such a function.

``train --classes`` replaces the last Affine or Convolution before a SoftmaxCrossEntropy or a
CategoricalCrossEntropy, and any BatchNormalization after it.

.. rubric:: What a script can import from nnabla

Under ``chainerlite run``, or after `chainerlite.compat.install`, these parts of nnabla's API work:

- ``nnabla``: ``Variable`` and ``NdArray`` with their operators and slices, ``forward_all``,
  ``auto_forward``, ``logger``, and the calls for parameters, scopes and contexts.
- ``nnabla.functions``: ``clip_by_value``, and the function of every type but PatchCorrelation,
  QuantizeLinear, ScatterNd, SyncBatchNormalization and TensorNormalization. They take no
  ``n_outputs`` or ``outputs``.
- ``nnabla.parametric_functions``: ``affine`` and ``convolution`` with their ``binary_connect_`` and
  ``binary_weight_`` forms, ``deconvolution``, the two ``depthwise_`` layers, batch, fused batch,
  layer, instance and group normalization, ``mean_subtraction``, ``embed``, ``prelu``, ``rnn``,
  ``gru``, ``lstm`` and ``lstm_cell``.
- ``nnabla.parameter``: ``get_parameter_or_create``, ``get_parameter`` and ``set_parameter``. A
  parameter that no file gave holds NaN, and ``forward`` and saving refuse it by name, unless its
  ``d`` was assigned or its initializer is an array.
- ``nnabla.initializer``: the constant, normal and uniform initializers, and the ``calc_``
  functions.
- ``nnabla.ext_utils``: ``get_extension_context``.
- ``nnabla.utils``: ``nnp_graph.NnpLoader`` without callbacks, ``save.save``, and ``imread``,
  ``imresize`` and ``imsave`` in ``image_utils``, for 8-bit images. A saved network takes a batch of
  any size, unless the script has fixed one. A Variable that has values but is not in ``names`` is
  saved as a constant.
"""

from chainerlite import _lazy
from chainerlite.nnp import _converters  # noqa: F401 (they register themselves)

_FOR_THE_COMMAND = """ImageWriter RESULTS SNAPSHOT class_legend describe evaluate load_snapshot
    predict_chunks prediction_lines read_chunks split_models_and_inputs with_classes
    write_onnx write_predictions"""

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__, unlisted=_FOR_THE_COMMAND)
