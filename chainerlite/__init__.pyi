from . import (
    backend as backend,
    backends as backends,
    compat as compat,
    computational_graph as computational_graph,
    configuration as configuration,
    dataset as dataset,
    datasets as datasets,
    distributed as distributed,
    distributions as distributions,
    function_hooks as function_hooks,
    functions as functions,
    gradient_check as gradient_check,
    inference as inference,
    initializers as initializers,
    iterators as iterators,
    link as link,
    link_hooks as link_hooks,
    links as links,
    loggers as loggers,
    meters as meters,
    metrics as metrics,
    nnp as nnp,
    onnx as onnx,
    optimizer as optimizer,
    optimizer_hooks as optimizer_hooks,
    optimizers as optimizers,
    reporter as reporter,
    serializer as serializer,
    serializers as serializers,
    testing as testing,
    training as training,
    transforms as transforms,
    utils as utils,
)
from ._autograd import (
    Function as Function,
    FunctionAdapter as FunctionAdapter,
    FunctionHook as FunctionHook,
    FunctionNode as FunctionNode,
    Parameter as Parameter,
    Variable as Variable,
    as_array as as_array,
    as_variable as as_variable,
    backward as backward,
    force_backprop_mode as force_backprop_mode,
    grad as grad,
    no_backprop_mode as no_backprop_mode,
)
from ._autograd.hooks import get_function_hooks as get_function_hooks
from ._autograd.parameter import _SharedArray as _SharedArray
from ._kernels.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from ._runtime_info import print_runtime_info as print_runtime_info
from ._version import __version__ as __version__
from .backend import get_device as get_device, using_device as using_device
from .backend._arrays import (
    get_array_types as get_array_types,
    get_cpu_array_types as get_cpu_array_types,
    is_arrays_compatible as is_arrays_compatible,
)
from .backends import cuda as cuda
from .backends.cuda import (
    should_use_cudnn as should_use_cudnn,
    should_use_cudnn_tensor_core as should_use_cudnn_tensor_core,
)
from .configuration import (
    DebugMode as DebugMode,
    config as config,
    disable_experimental_feature_warning as disable_experimental_feature_warning,
    get_compute_mode as get_compute_mode,
    get_dtype as get_dtype,
    global_config as global_config,
    is_debug as is_debug,
    mixed16 as mixed16,
    set_debug as set_debug,
    using_config as using_config,
)
from .distributions._distribution import (
    Distribution as Distribution,
    cross_entropy as cross_entropy,
    kl_divergence as kl_divergence,
    register_kl as register_kl,
)
from .inference import Options as Options, Predictor as Predictor
from .initializers import Initializer as Initializer
from .link import (
    Chain as Chain,
    ChainList as ChainList,
    Link as Link,
    LinkHook as LinkHook,
    Sequential as Sequential,
)
from .link._moving import DeviceResident as DeviceResident
from .link._static_graph import (
    static_code as static_code,
    static_graph as static_graph,
    why_not_traced as why_not_traced,
)
from .optimizer import (
    GradientMethod as GradientMethod,
    Optimizer as Optimizer,
    UpdateRule as UpdateRule,
)
from .reporter import (
    DictSummary as DictSummary,
    Reporter as Reporter,
    Summary as Summary,
    get_current_reporter as get_current_reporter,
    report as report,
    report_scope as report_scope,
)
from .serializer import (
    AbstractSerializer as AbstractSerializer,
    Deserializer as Deserializer,
    Serializer as Serializer,
)
