"""Post-training quantization of vision networks, and their execution in int8.

import qcore_int8 as qc

model = qc.quantize("net.onnx", samples)
model.save("net.int8.onnx")
outputs = qc.Session(model).run(None, {"input": x})
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._analyze import Analysis, analyze
    from ._errors import (
        DataError,
        Error,
        LimitError,
        ModelError,
        OptionError,
        QcoreWarning,
        UnsupportedError,
    )
    from ._evaluate import evaluate
    from ._model import Model, Port, load
    from ._quantize import quantize
    from ._session import Session

__version__ = "0.1.0"

__all__ = [
    "Analysis",
    "DataError",
    "Error",
    "LimitError",
    "Model",
    "ModelError",
    "OptionError",
    "Port",
    "QcoreWarning",
    "Session",
    "UnsupportedError",
    "analyze",
    "evaluate",
    "load",
    "quantize",
]

_MODULES = "_errors", "_model", "_session", "_quantize", "_evaluate", "_analyze"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads NumPy and the library on first use, since the command needs neither to start."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f".{module}", __name__) for module in _MODULES)
        globals()[name] = next(getattr(m, name) for m in modules if hasattr(m, name))
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
