from chainerlite.links._vision.resnet import ResNet50Layers, ResNet101Layers, ResNet152Layers
from chainerlite.links._vision.vgg import VGG16Layers, VGG19Layers

__all__ = ["ResNet50Layers", "ResNet101Layers", "ResNet152Layers", "VGG16Layers", "VGG19Layers"]
