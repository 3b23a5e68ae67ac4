from chainerlite.functions._graph import copy, forget

__all__ = ["copy", "forget"]
