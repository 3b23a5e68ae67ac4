"""Finds a pretrained network's weights and the way its images were prepared."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from chainerlite import transforms as T
from chainerlite._io.blame import blaming
from chainerlite._io.files import is_path
from chainerlite._io.optional import needing

_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_SUFFIXES = ".safetensors", ".npz", ".h5", ".hdf5", ".pth", ".pt", ".bin"


def files_of(call: str, source: Any) -> tuple[Path, Path | None]:
    """Returns the weights, and timm's description of them if there is one."""
    if not is_path(source):
        raise TypeError(f"{call}: pretrained_model must be a name, a path or None, got {source!r}")
    if (path := Path(os.fsdecode(source))).is_dir():
        path /= _WEIGHTS
    elif _is_on_the_hub(source):
        with needing(f"{call}({source!r})", "huggingface_hub"):
            from huggingface_hub import hf_hub_download
        with blaming(
            f"{call}: {source!r} is no file here, and the hub did not give it: ",
            kinds=(Exception,),
            into=(OSError,),
        ):
            files = [Path(hf_hub_download(str(source), name)) for name in (_WEIGHTS, _CONFIG)]
        return files[0], files[1]
    config = path.with_name(_CONFIG)
    return path, config if path.name == _WEIGHTS and config.is_file() else None


def _is_on_the_hub(source: Any) -> bool:
    if not isinstance(source, str) or os.path.exists(source):
        return False
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not source.endswith(_SUFFIXES)


class Preparation(NamedTuple):
    """The fields have timm's names, and the defaults are torchvision's."""

    input_size: Any = 3, 224, 224
    crop_pct: float = 0.875
    interpolation: str = "bilinear"
    mean: Any = 0.485, 0.456, 0.406
    std: Any = 0.229, 0.224, 0.225

    @classmethod
    def read(cls, config: Path) -> Preparation:
        kinds = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError
        with blaming(f"{config} needs timm's pretrained_cfg: ", kinds=kinds, into=(ValueError,)):
            given = json.loads(config.read_bytes()).get("pretrained_cfg", {})
            found = cls(**{name: given[name] for name in cls._fields if name in given})
            found.transform(False, None)
        return found

    def transform(self, train: bool, size: int | None) -> T.Compose:
        size = self.input_size[-1] if size is None else size
        crop, normalize = T.CenterCrop(size), T.Normalize(self.mean, self.std)
        if train:
            part = T.RandomResizedCrop(size, interpolation=self.interpolation)
            return T.Compose([part, T.RandomFlip(), normalize])
        return T.Compose([T.Resize(int(size / self.crop_pct), self.interpolation), crop, normalize])
