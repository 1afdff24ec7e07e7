"""Keyword arguments: the command's options, with underscores.

Those of the quantizer and of preprocessing are read from the library, which also checks their
values. The others are arguments of the library's functions, and are listed in the classes here.
"""

import dataclasses
import difflib
import inspect
import operator
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _c
from ._errors import OptionError
from ._ffi import GPtrArray, Owned, text

FilePath = str | os.PathLike[str]

MAX_INT = 2**31 - 1
MAX_SEED = 2**32 - 1
MAX_BATCH_SIZE = 1024


def as_text(value: object) -> str:
    """A value as it would be typed after the command's flag. Lists get commas."""
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(as_text, value)) if isinstance(value, Iterable) else str(value)


def optional_text(value: object) -> str | None:
    return None if value is None else as_text(value)


def whole_number(name: str, value: Any, least: int, most: int = MAX_INT) -> int:
    if hasattr(value, "__index__") and least <= operator.index(value) <= most:
        return operator.index(value)
    raise OptionError(f"{name} is {value!r}; it must be a whole number from {least} to {most}")


def flag(name: str, value: Any) -> bool:
    if value in (True, False):
        return bool(value)
    raise OptionError(f"{name} is {value!r}; it can be True or False")


class Properties:
    """The options that one of the library's classes declares."""

    def __init__(self, gtype: int) -> None:
        specs = _c.type_copy_properties(gtype, 0)
        items = GPtrArray.from_address(specs.value)
        self.help: dict[str, str] = {}
        for spec in items.pdata[: items.len]:
            name = text(_c.param_spec_get_name(spec)).replace("-", "_")
            blurb = text(_c.param_spec_get_blurb(spec))
            choices = text(_c.param_spec_list_choices(spec))
            self.help[name] = blurb if blurb.endswith(choices) else f"{blurb}: {choices}"

    def pick(self, options: Mapping[str, object]) -> dict[str, str]:
        """Those of `options` that are set and belong here, as the library spells them."""
        return {
            name.replace("_", "-"): as_text(value)
            for name, value in options.items()
            if name in self.help and value is not None
        }


QUANTIZER = Properties(_c.quantizer_get_type())
PREPROCESSING = Properties(_c.preprocess_options_get_type())


def set_property(instance: Owned, key: str, value: str) -> None:
    try:
        _c.object_set_text(instance, key, value)
    except OptionError as error:
        error.args = (str(error).replace(f"key '{key}'", key.replace("-", "_"), 1),)
        raise


def read_preprocessing(options: Mapping[str, object]) -> Owned | None:
    """None if no setting is given."""
    given = PREPROCESSING.pick(options)
    settings: Owned = _c.preprocess_new()
    for key, value in given.items():
        _c.preprocess_set(settings, key, value)
    return settings if given else None


@dataclass
class ModelOptions:
    input_shape: object = None
    outputs: object = None
    decoder: str | None = None
    labels_file: FilePath | None = None


@dataclass
class BackendOptions:
    backend: str = "auto"
    threads: int = 0

    def __post_init__(self) -> None:
        self.backend = as_text(self.backend)
        self.threads = whole_number("threads", self.threads, 0)


@dataclass
class DataOptions:
    num_buffers: int = -1
    root: FilePath | None = None
    split: str | None = None
    shard: str | None = None
    shuffle: bool = False
    seed: int = 0
    on_error: str = "skip"
    autorotate: bool = True
    quiet: bool = False

    def __post_init__(self) -> None:
        self.num_buffers = whole_number("num_buffers", self.num_buffers, -1)
        self.seed = whole_number("seed", self.seed, 0, MAX_SEED)
        self.shuffle = flag("shuffle", self.shuffle)
        self.autorotate = flag("autorotate", self.autorotate)
        if self.on_error not in ("skip", "fail"):
            raise OptionError(f"on_error is {self.on_error!r}; it can be skip, fail")


Group = TypeVar("Group", ModelOptions, BackendOptions, DataOptions)
Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def pick(group: type[Group], options: Mapping[str, Any]) -> Group:
    """None stands for an option's default."""
    names = [field.name for field in dataclasses.fields(group)]
    return group(**{name: options[name] for name in names if options.get(name) is not None})


def takes(*groups: Properties | type[Any]) -> Callable[[Decorated], Decorated]:
    """Spells out a function's further keywords in its signature and its help."""

    def spell_out(function: Decorated) -> Decorated:
        signature = inspect.signature(function)
        parameters = {
            name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD
        }
        lines = [inspect.getdoc(function) or "", ""]
        for group in groups:
            if isinstance(group, Properties):
                defaults: dict[str, object] = dict.fromkeys(group.help)
                lines += (_wrap(f"{name}: {words}") for name, words in group.help.items())
            else:
                defaults = dataclasses.asdict(group())
            for name, default in defaults.items():
                keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                parameters.setdefault(name, keyword)
        function.__doc__ = "\n".join(lines).strip()
        vars(function)["__signature__"] = signature.replace(parameters=[*parameters.values()])
        return function

    return spell_out


def _wrap(entry: str) -> str:
    return textwrap.fill(entry, 96, subsequent_indent="    ")


def check_names(function: Callable[..., Any], options: Mapping[str, object]) -> None:
    parameters = inspect.signature(function).parameters.values()
    known = sorted(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)
    for name in options:
        if name not in known:
            guess = "".join(
                f" (did you mean {g!r}?)" for g in difflib.get_close_matches(name, known, 1)
            )
            caller = function.__qualname__.removesuffix(".__init__")
            raise TypeError(
                f"{caller}() has no option {name!r}{guess}; it takes {', '.join(known)}"
            )
