from . import cuda as cuda, intel64 as intel64
