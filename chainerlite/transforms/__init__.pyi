from ._images import (
    CenterCrop as CenterCrop,
    Normalize as Normalize,
    RandomCrop as RandomCrop,
    RandomFlip as RandomFlip,
    RandomResizedCrop as RandomResizedCrop,
    Resize as Resize,
)
from ._to_tensor import ToTensor as ToTensor
from ._transform import Compose as Compose, ImageTransform as ImageTransform, Transform as Transform
