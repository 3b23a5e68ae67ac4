from ._function import CaffeFunction as CaffeFunction
