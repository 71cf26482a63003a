"""Models that train natively on MLX: the CPU, and Apple's GPUs."""
