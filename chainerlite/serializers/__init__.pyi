from ._hdf5 import (
    HDF5Deserializer as HDF5Deserializer,
    HDF5Serializer as HDF5Serializer,
    load_hdf5 as load_hdf5,
    save_hdf5 as save_hdf5,
)
from ._npz import (
    DictionarySerializer as DictionarySerializer,
    NpzDeserializer as NpzDeserializer,
    load_npz as load_npz,
    save_npz as save_npz,
    serialize as serialize,
)
from ._safetensors import (
    load_safetensors as load_safetensors,
    pytorch_names as pytorch_names,
    save_safetensors as save_safetensors,
)
