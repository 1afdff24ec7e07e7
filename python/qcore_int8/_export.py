"""Writing a model in one of the library's formats."""

from collections.abc import Iterable, Mapping
from ctypes import c_char_p

from . import _c
from ._errors import OptionError, warn
from ._ffi import Owned, connect, text, texts
from ._options import FilePath, as_text, optional_text


def protect_inputs(output: str, models: Iterable[Owned]) -> None:
    for model in models:
        if any(_c.file_is_same(output, path) for path in texts(_c.model_get_files(model))):
            raise OptionError(f"{output}: is also an input; choose another output")


class Export:
    """A format with its options, and the files to write. With no path, it only says what the
    format needs."""

    def __init__(
        self,
        path: FilePath | None,
        format: str | None,
        config_location: FilePath | None,
        options: Mapping[str, object],
    ) -> None:
        self._location, self._config = optional_text(path), optional_text(config_location)
        name = "onnx" if format is None and path is None else optional_text(format)
        self._exporter = _c.exporter_find(name, self._location)
        for key, value in options.items():
            _c.exporter_set_option(self._exporter, key.replace("_", "-"), as_text(value))
        self.needs: int = _c.exporter_get_needs(self._exporter)
        self.platform = text(_c.exporter_get_platform(self._exporter))

    def check(self, model: Owned) -> None:
        """Refuses now what would fail after calibration."""
        for path in filter(None, [self._location, self._config]):
            protect_inputs(path, [model])
            if path == self._config or not _c.exporter_takes_folder(self._exporter):
                _c.file_check_writable(path)
        _c.exporter_check(self._exporter, model, self._location, self._config)

    def write(self, model: Owned) -> None:
        self.check(model)
        # An exception cannot leave a callback, and a warning may be turned into one.
        messages: list[bytes] = []
        connect(self._exporter, "warning", c_char_p, messages.append)
        _c.exporter_write(self._exporter, model, self._location, self._config)
        for message in messages:
            warn(f"{self._config or self._location}: {text(message)}")
