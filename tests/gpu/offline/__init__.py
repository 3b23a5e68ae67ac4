"""What checks the GPU code where there is no GPU. It needs CuPy, NVRTC and g++."""
