"""Where the wheel keeps its native files. A checkout has none here, and uses its build tree's."""

import os

LIB = os.path.join(os.path.dirname(__file__), "lib")

# Only the self-contained wheel has these: repair_wheel.py puts them there.
BUNDLED = os.path.join(LIB, "bundled")
IS_SELF_CONTAINED = os.path.isdir(BUNDLED)
SYMBOL_PREFIX = "qcore_int8_"

# The bundled gdk-pixbuf cannot use the system's loaders, and this variable lists its own.
LOADERS_VARIABLE = "GDK_PIXBUF_MODULE_FILE"
LOADERS_FILE = os.path.join(BUNDLED, "loaders.cache")


def locate(name: str) -> str:
    """The wheel's own file, or else the bare name, for the system to search for."""
    return os.path.join(LIB, name) if os.path.isdir(LIB) else name
