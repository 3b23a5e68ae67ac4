"""Transforms: functions of an example that can be added up, compared, copied and pickled."""

from chainerlite.transforms._to_tensor import ToTensor
from chainerlite.transforms._transform import Compose, ImageTransform, Transform

__all__ = ["Compose", "ImageTransform", "ToTensor", "Transform"]
