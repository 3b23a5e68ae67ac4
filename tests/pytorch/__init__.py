"""What is compared with the real PyTorch, or used together with it."""
