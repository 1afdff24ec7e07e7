"""Writing a model in one of the library's formats."""

from collections.abc import Iterable, Mapping
from ctypes import c_char_p

from . import _c
from ._errors import OptionError, warn
from ._ffi import Owned, connect, text, texts
from ._options import FilePath, as_text


def protect_inputs(output: str, models: Iterable[Owned]) -> None:
    for model in models:
        if any(_c.file_is_same(output, path) for path in texts(_c.model_get_files(model))):
            raise OptionError(f"{output}: is also an input; choose another output")


def write(
    model: Owned,
    path: FilePath,
    format: str | None,
    config_location: FilePath | None,
    options: Mapping[str, object],
) -> None:
    location = as_text(path)
    config = None if config_location is None else as_text(config_location)
    exporter = _c.exporter_find(format, location)
    for name, value in options.items():
        _c.exporter_set_option(exporter, name.replace("_", "-"), as_text(value))
    for output in filter(None, [location, config]):
        protect_inputs(output, [model])

    # An exception cannot leave a callback, and a warning may be turned into one.
    messages: list[bytes] = []
    connect(exporter, "warning", c_char_p, messages.append)
    _c.exporter_write(exporter, model, location, config)
    for message in messages:
        warn(f"{config or location}: {text(message)}")
