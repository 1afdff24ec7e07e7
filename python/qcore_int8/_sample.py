"""What every source of data gives."""

from dataclasses import dataclass
from typing import Any

from ._ffi import Owned


@dataclass
class Sample:
    tensors: list[Owned]  # one for each input
    name: str
    label: Any = None  # as the caller or the dataset gave it
    mapping: Owned | None = None  # from the input's pixels to the image's, if there was an image
    dataset: Owned | None = None  # with `index`, where its boxes or its mask are
    index: int = 0
