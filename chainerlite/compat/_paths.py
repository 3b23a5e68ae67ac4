"""Chainer's module paths, and where their contents live here."""

# The same module at the same path.
MODULES = """
    backend backends backends.cuda backends.intel64 computational_graph configuration dataset
    dataset.tabular datasets distributions links.caffe testing.attr testing.condition
    function_hooks functions gradient_check initializers iterators link link_hooks links
    optimizer optimizer_hooks optimizers reporter serializer serializers testing training
    training.extension training.extensions training.extensions._snapshot
    training.extensions.snapshot_writers training.extensions.util training.triggers
    training.updaters utils utils.argument utils.conv utils.conv_nd utils.rnn utils.type_check
""".split()

# Chainer has a file for each thing. Each of these gives the names of the nearest module above it.
_FILES = {
    "dataset": "convert dataset_mixin download iterator",
    "datasets": """cifar concatenated_dataset dict_dataset fashion_mnist image_dataset
        kuzushiji_mnist mnist pickle_dataset ptb sub_dataset svhn text_dataset transform_dataset
        tuple_dataset""",
    "dataset.tabular": "delegate_dataset tabular_dataset",
    "distributions": """bernoulli beta categorical cauchy chisquare dirichlet exponential gamma
        geometric gumbel independent laplace log_normal multivariate_normal normal
        one_hot_categorical pareto poisson uniform""",
    "function_hooks": "cuda_profile cupy_memory_profile debug_print timer",
    "functions": """activation array connection evaluation loss math noise normalization pooling
        rnn util""",
    # Until version 7, the recurrent functions and links lay under activation and connection.
    "functions.activation": """clipped_relu crelu elu hard_sigmoid leaky_relu log_softmax lstm
        maxout prelu relu rrelu selu sigmoid slstm softmax softplus swish tanh tree_lstm""",
    "functions.array": """as_strided broadcast cast concat copy depth2space diagonal dstack
        expand_dims flatten flip fliplr flipud get_item hstack im2col moveaxis pad pad_sequence
        permutate repeat reshape resize_images rollaxis scatter_add select_item separate space2depth
        spatial_transformer_grid spatial_transformer_sampler split_axis squeeze stack swapaxes tile
        transpose transpose_sequence vstack where""",
    "functions.connection": """bilinear convolution_2d convolution_nd deconvolution_2d
        deconvolution_nd deformable_convolution_2d_sampler depthwise_convolution_2d
        dilated_convolution_2d embed_id linear local_convolution_2d n_step_gru n_step_lstm
        n_step_rnn shift""",
    "functions.evaluation": "accuracy binary_accuracy classification_summary r2_score",
    "functions.loss": """absolute_error black_out contrastive crf1d cross_covariance ctc decov
        discriminative_loss hinge huber_loss mean_absolute_error mean_squared_error
        negative_sampling sigmoid_cross_entropy softmax_cross_entropy squared_error triplet vae""",
    "functions.math": """arctanh average basic_math batch_l2_norm_squared bias ceil cholesky clip
        cumprod cumsum det digamma einsum erf erfc erfcinv erfcx erfinv exponential exponential_m1
        fft fix floor fmod hyperbolic identity inv lgamma linear_interpolate log_ndtr logarithm_1p
        logsumexp matmul maximum minimum minmax ndtr ndtri polygamma prod scale sign sparse_matmul
        sqrt square squared_difference sum tensordot trigonometric zeta""",
    "functions.noise": "dropout gaussian gumbel_softmax simplified_dropconnect zoneout",
    "functions.normalization": """batch_normalization batch_renormalization
        decorrelated_batch_normalization group_normalization l2_normalization layer_normalization
        local_response_normalization""",
    "functions.pooling": """average_pooling_2d average_pooling_nd max_pooling_2d max_pooling_nd
        pooling_2d pooling_nd roi_average_align_2d roi_average_pooling_2d roi_max_align_2d
        roi_max_pooling_2d roi_pooling_2d spatial_pyramid_pooling_2d unpooling_2d unpooling_nd
        upsampling_2d""",
    "functions.rnn": "lstm n_step_gru n_step_lstm n_step_rnn slstm tree_lstm",
    "functions.util": "forget",
    "initializers": "constant normal orthogonal sampling uniform",
    "iterators": "multiprocess_iterator multithread_iterator order_samplers serial_iterator",
    "link_hooks": "spectral_normalization timer weight_standardization",
    "links": "activation connection loss model normalization rnn",
    "links.activation": "maxout prelu simplified_dropconnect swish",
    "links.caffe": "caffe_function",
    "links.connection": """bias bilinear convolution_2d convolution_nd deconvolution_2d
        deconvolution_nd deformable_convolution_2d depthwise_convolution_2d dilated_convolution_2d
        embed_id gru highway inception inceptionbn linear local_convolution_2d lstm mgu
        mlp_convolution_2d n_step_gru n_step_lstm n_step_rnn parameter peephole scale tree_lstm
        zoneoutlstm""",
    "links.loss": "black_out crf1d hierarchical_softmax negative_sampling",
    "links.model": "classifier vision",
    "links.model.vision": "googlenet resnet vgg",
    "links.normalization": """batch_normalization batch_renormalization
        decorrelated_batch_normalization group_normalization layer_normalization""",
    "links.rnn": "gru lstm mgu n_step_gru n_step_lstm n_step_rnn peephole tree_lstm zoneoutlstm",
    "optimizer_hooks": """gradient_clipping gradient_hard_clipping gradient_lars gradient_noise
        lasso weight_decay""",
    "optimizers": """ada_delta ada_grad adam corrected_momentum_sgd momentum_sgd msvag nesterov_ag
        rmsprop rmsprop_graves sgd smorms3""",
    "serializers": "hdf5 npz",
    "testing": "array helper parameterized serializer training",
    "training": "trainer",
    "training.extensions": """computational_graph evaluator exponential_shift fail_on_nonnumber
        inverse_shift linear_shift log_report micro_average multistep_shift parameter_statistics
        plot_report polynomial_shift print_report progress_bar step_shift value_observation
        variable_statistics_plot variable_unchain warmup_shift""",
    "training.triggers": """early_stopping_trigger interval_trigger manual_schedule_trigger
        minmax_value_trigger once_trigger time_trigger""",
    "training.updaters": "multiprocess_parallel_updater parallel_updater standard_updater",
    "utils": "array sparse walker_alias",
}


def _nearest(path: str) -> str:
    return path if path in MODULES else _nearest(path.rpartition(".")[0])


# Chainer's path, and the module of ours that has its names.
ALIASES = {
    **{f"{path}.{name}": _nearest(path) for path in _FILES for name in _FILES[path].split()},
    "_backend": "backend",
    "backends._cpu": "backend",
    "basic_math": "functions",
    "cuda": "backends.cuda",
    "device_resident": "link._moving",
    "distribution": "distributions._distribution",
    "function": "_autograd",
    "function_hook": "_autograd",
    "function_node": "_autograd",
    **{
        f"graph_optimizations{name}": "link._static_graph"
        for name in ("", ".static_graph", ".static_graph_utilities")
    },
    "initializer": "initializers",
    "link_hook": "link._hook",
    "memory_layouts": "compat._memory_layouts",
    "sequential": "link",
    "training._updater": "training.updaters",
    "training.trigger": "training.triggers",
    "training.updater": "training.updaters",
    "training.util": "training.triggers",
    "variable": "_autograd",
}

# ChainerMN's paths, which are the same modules below `distributed`, and the files in each.
_DISTRIBUTED_FILES = {
    "": "",
    "communicators": "communicator_base",
    "datasets": "empty_dataset scatter",
    "extensions": """_multi_node_snapshot allreduce_persistent checkpoint
        multi_node_early_stopping_trigger multi_node_evaluator observation_aggregator""",
    "global_except_hook": "",
    "iterators": "multi_node_iterator synchronized_iterator",
    "links": "batch_normalization",
    "optimizers": "",
}
DISTRIBUTED = {
    ".".join(filter(None, ["chainermn", path, name])): f"distributed.{path}".rstrip(".")
    for path, names in _DISTRIBUTED_FILES.items()
    for name in ["", *names.split()]
}

# Names that only such a file has, and the private module of ours that holds them.
EXTRAS = {
    "dataset.convert": (
        "dataset._convert",
        "_concat_arrays _concat_arrays_with_padding concat_examples_func",
    ),
    "datasets.image_dataset": (
        "datasets._images",
        "_check_pillow_availability _postprocess_image _read_image_as_array available",
    ),
    **dict.fromkeys(
        ["basic_math", "functions.math.basic_math"],
        (
            "functions._mathematics.operators",
            "add neg sub rsub mul div rdiv floordiv rfloordiv pow rpow matmul rmatmul",
        ),
    ),
    "functions.pooling.pooling_2d": ("functions._poolings.classes", "Pooling2D"),
    **{
        f"links.{folder}.{name}": extras
        for folder in ("connection", "rnn")
        for name, extras in {
            "gru": ("links._stepping", "GRUBase"),
            "lstm": ("links._stepping", "LSTMBase"),
            "mgu": ("links._other_cells", "MGUBase"),
            "n_step_gru": ("links._n_step", "NStepGRUBase"),
            "n_step_lstm": ("links._n_step", "NStepLSTMBase"),
            "n_step_rnn": ("links._n_step", "NStepRNNBase argsort_list_descent permutate_list"),
        }.items()
    },
    "links.connection.deformable_convolution_2d": (
        "links._local_convolution",
        "DeformableConvolution2DSampler",
    ),
    "links.model.vision.googlenet": ("links._vision.googlenet", "available prepare"),
    "links.model.vision.resnet": (
        "links._vision.resnet",
        """BottleneckA BottleneckB BuildingBlock ResNetLayers _global_average_pooling_2d available
        prepare""",
    ),
    "links.model.vision.vgg": ("links._vision.vgg", "VGGLayers _max_pooling_2d available prepare"),
    "links.loss.hierarchical_softmax": ("compat._pickles", "BinaryHierarchicalSoftmaxFunction"),
    "variable": (
        "compat._variable",
        "_create_variable _recover_parameter variable_repr variable_str",
    ),
}
