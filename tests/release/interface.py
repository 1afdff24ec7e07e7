"""Adds what this build offers to interface.txt, the list that no later version may shorten.

./run python tests/release/interface.py
"""

import json
import re
from pathlib import Path

import gi
from support import BUILD, ROOT, call, qcore

LIST = Path(__file__).with_name("interface.txt")
LIBRARIES = [BUILD / "libqcore" / "libqcore-1.0.so", BUILD / "elements" / "libqcore-gst-1.0.so"]


def exported(library):
    listing = call("nm", "--dynamic", "--defined-only", "--format=posix", library).stdout
    return {line.split()[0] for line in listing.splitlines()}


def private_symbols():
    """Those that only our own command and plugins use, and that are promised to no one."""
    headers = "".join(path.read_text() for path in (ROOT / "libqcore").rglob("*.h"))
    functions = re.findall(r"^QC_PRIVATE_API\s[^;(]*?\b(qc_\w+)\(", headers, re.M)
    types = re.findall(r"^QC_PRIVATE_API\s+G_DECLARE_\w+\(\w+,\s+(\w+)", headers, re.M)
    return {*functions, *(f"{name}_get_type" for name in types)}


def symbols():
    names = {name for library in LIBRARIES for name in exported(library)}
    return {f"symbol {name}" for name in names - private_symbols()}


def elements():
    gi.require_version("Gst", "1.0")
    from gi.repository import Gst

    Gst.init(None)
    features = Gst.Registry.get().get_feature_list_by_plugin
    for factory in features("qcore") + features("qcoreoverlay"):
        name = factory.get_name()
        for pad in factory.get_static_pad_templates():
            yield f"pad {name} {pad.name_template}"
        for spec in factory.create().list_properties():
            if spec.owner_type.name.startswith("Qc"):
                yield f"property {name} {spec.name}"


def options():
    """Each command's long options, as its help gives them."""
    return {
        command: re.findall(r"^  --(?:\[no-\])?(\S+)", qcore(command, "--help").stdout, re.M)
        for command in re.findall(r"^  ([a-z]\S*) ", qcore("--help").stdout, re.M)
    }


def names():
    registered = json.loads(qcore("list", "--json").stdout)
    kinds = ["platform", "method", "format", "importer"]
    return {f"{kind} {name}" for kind in kinds for name in registered[f"{kind}s"]}


def offered():
    flags = {f"flag {command} --{name}" for command, own in options().items() for name in own}
    return symbols() | set(elements()) | flags | names()


def promised():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(promised() | offered())))
