from chainerlite.functions._regions import (
    roi_average_align_2d,
    roi_average_pooling_2d,
    roi_max_align_2d,
    roi_max_pooling_2d,
    roi_pooling_2d,
)
from chainerlite.functions._resampling import (
    resize_images,
    spatial_transformer_grid,
    spatial_transformer_sampler,
)

__all__ = [
    "resize_images",
    "roi_average_align_2d",
    "roi_average_pooling_2d",
    "roi_max_align_2d",
    "roi_max_pooling_2d",
    "roi_pooling_2d",
    "spatial_transformer_grid",
    "spatial_transformer_sampler",
]
