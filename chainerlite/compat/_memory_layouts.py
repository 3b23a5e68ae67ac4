"""The names of cuDNN's layouts, for code that imports them. Every array here has the first."""

CUDNN_CHANNEL_FIRST_W = CUDNN_CHANNEL_FIRST_X = None
CUDNN_CHANNEL_LAST_W, CUDNN_CHANNEL_LAST_X = "CUDNN_CHANNEL_LAST_W", "CUDNN_CHANNEL_LAST_X"
