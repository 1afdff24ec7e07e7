"""Lets the tests find the build tree's command, plugin and typelibs."""

import os

from support import BUILD


def prepend(variable, *folders):
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.getenv(variable)]))


prepend("PATH", BUILD / "pipelines")
prepend("GST_PLUGIN_PATH", BUILD / "plugins" / "gstreamer")
prepend("GI_TYPELIB_PATH", BUILD / "libqcore", BUILD / "elements")
os.environ["GST_REGISTRY"] = str(BUILD / "gstreamer-registry.bin")
os.environ["G_DEBUG"] = "fatal-criticals"
