"""What the native PyTorch and MLX subjects share. It knows no framework."""
