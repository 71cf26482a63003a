"""Models that train natively on PyTorch: CPU, CUDA and MPS."""
