from . import attr as attr, condition as condition
from ._helpers import (
    assert_allclose as assert_allclose,
    assert_warns as assert_warns,
    get_trainer_with_mock_updater as get_trainer_with_mock_updater,
    run_module as run_module,
    save_and_load_hdf5 as save_and_load_hdf5,
    save_and_load_npz as save_and_load_npz,
    with_requires as with_requires,
    without_requires as without_requires,
)
from ._parameterized import (
    parameterize as parameterize,
    product as product,
    product_dict as product_dict,
)
from ._unary import unary_math_function_unittest as unary_math_function_unittest
