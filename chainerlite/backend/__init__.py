"""What an array is and where it lives."""

from chainerlite.backend._arrays import copyto, get_array_module

__all__ = ["copyto", "get_array_module"]
