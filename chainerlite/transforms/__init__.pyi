from ._to_tensor import ToTensor as ToTensor
from ._transform import Compose as Compose, ImageTransform as ImageTransform, Transform as Transform
