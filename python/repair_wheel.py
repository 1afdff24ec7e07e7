"""Makes a wheel self-contained, on Debian or Ubuntu.

auditwheel copies in the libraries that are linked. Around that, this adds what is loaded at run
time, keeps the bundled GLib apart from any other in the process, and carries the licences.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from qcore_int8._layout import SYMBOL_PREFIX

BUNDLED = Path("qcore_int8", "lib", "bundled")

# JPEG and PNG need no loader. TIFF's is left out, since libtiff links JBIG-KIT, which is GPL.
IMAGE_LOADERS = "bmp", "webp"

# The names that are looked up with dlsym(), and so must stay.
ENTRY_POINTS = re.compile(r"fill_info|fill_vtable|gst_plugin_\w+_get_desc|qc_module_\w+")

# What auditwheel adds to the name of each library that it copies.
GRAFT_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")

# The manylinux policies expect these of the system. auditwheel has no option to bundle them.
AUDITWHEEL = """
import auditwheel.main, auditwheel.policy as policy
bundled = {"libglib-2.0.so.0", "libgobject-2.0.so.0", "libz.so.1"}
policy._fixup_musl_libc_soname = lambda libc, arch, names: frozenset(names) - bundled
raise SystemExit(auditwheel.main.main())
"""


def run(*words: object) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def ask_pkg_config(package: str, variable: str) -> Path:
    return Path(run("pkg-config", "--variable", variable, package).strip())


def run_wheel(*words: object) -> str:
    return run(sys.executable, "-m", "wheel", *words)


def unpack(wheel: Path, folder: Path) -> Path:
    run_wheel("unpack", "--dest", folder, wheel)
    [tree] = folder.iterdir()
    return tree


def pack(tree: Path) -> Path:
    run_wheel("pack", "--dest-dir", tree.parent, tree)
    [wheel] = tree.parent.glob("*.whl")
    return wheel


def add_plugins(folder: Path) -> None:
    """GStreamer's core elements and gdk-pixbuf's loaders."""
    core_elements = ask_pkg_config("gstreamer-1.0", "pluginsdir") / "libgstcoreelements.so"
    loader_folder = ask_pkg_config("gdk-pixbuf-2.0", "gdk_pixbuf_moduledir")
    loaders = [loader_folder / f"libpixbufloader-{name}.so" for name in IMAGE_LOADERS]
    listing = run(ask_pkg_config("gdk-pixbuf-2.0", "gdk_pixbuf_query_loaders"), *loaders)

    folder.mkdir()
    for plugin in [core_elements, *loaders]:
        shutil.copy(plugin, folder)
    # dlopen() expands this to the folder of its caller, the bundled libgmodule.
    (folder / "loaders.cache").write_text(listing.replace(str(loader_folder), "$ORIGIN"))


def list_exports(library: Path) -> list[str]:
    """Without the absolute symbols, which name versions."""
    listing = run("nm", "-D", "--defined-only", "--without-symbol-versions", "-f", "posix", library)
    return [name for name, kind, *_ in map(str.split, listing.splitlines()) if kind != "A"]


def list_users_of_glib(tree: Path) -> list[Path]:
    """GLib itself included."""
    binaries = [p for p in tree.rglob("*") if p.is_file() and p.read_bytes()[:4] == b"\x7fELF"]
    return [path for path in binaries if "libglib-2" in path.name + run("ldd", path)]


def rename_symbols(binaries: list[Path], scratch: Path) -> None:
    """`gi` loads the system's GLib into the global scope, where its symbols would take the place of
    ours, whatever the files are called. One type system would then get the other's objects."""
    names = {name for path in binaries if ".so" in path.name for name in list_exports(path)}
    renamed = sorted(name for name in names if not ENTRY_POINTS.fullmatch(name))
    table = scratch / "symbols.txt"
    table.write_text("".join(f"{name} {SYMBOL_PREFIX}{name}\n" for name in renamed))
    run("patchelf", "--rename-dynamic-symbols", table, *binaries)


def rename_libqcore(binaries: list[Path]) -> None:
    """A process holds one library of each name, and `gi` may load the system's libqcore too."""
    [library] = (path for path in binaries if path.name.startswith("libqcore-1."))
    name = library.name.replace("libqcore", "libqcore-bundled")
    run("patchelf", "--replace-needed", library.name, name, *binaries)
    run("patchelf", "--set-soname", name, library)
    library.rename(library.with_name(name))


def list_packages(folder: Path) -> list[str]:
    """The Debian packages that the bundled files come from. A file that none owns is an error."""
    names = (GRAFT_HASH.sub("", path.name) for path in folder.glob("*.so*"))
    patterns = [f"*/{sysconfig.get_config_var('MULTIARCH')}*/{name}" for name in names]
    owners = run("dpkg-query", "--search", *patterns).splitlines()
    return sorted({line.split(":")[0] for line in owners})


def add_licences(dist_info: Path, packages: list[str]) -> None:
    folder = dist_info / "licenses" / "bundled"
    folder.mkdir(parents=True)
    for package in packages:
        terms = Path("/usr/share/doc", package, "copyright").read_bytes()
        (folder / f"{package}.copyright").write_bytes(terms)
        for name in set(re.findall(rb"/usr/share/common-licenses/([\w.-]*\w)", terms)):
            shutil.copy(Path("/usr/share/common-licenses", name.decode()), folder)

    system = re.findall(r'^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text(), re.M)[0]
    row = "${Package} ${Version}, from the source package ${source:Package} ${source:Version}\n"
    (folder / "README").write_text(
        f"{BUNDLED} holds libraries from these packages of {system}.\n"
        "Only their file names, search paths and symbol names were changed, by repair_wheel.py in\n"
        "qcore's source. `apt-get source` fetches their code, and a wheel that is built from that\n"
        "source links the system's copies instead. Their terms are in this folder.\n\n"
        + run("dpkg-query", "--show", "--showformat", row, *packages)
    )


def repair(wheel: Path, output: Path) -> Path:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree = unpack(wheel, scratch / "plain")
        add_plugins(tree / BUNDLED)
        run(
            *(sys.executable, "-c", AUDITWHEEL, "repair", "--zip-compression-level", 0),
            *(
                "--lib-sdir",
                "/lib/bundled",
                "--wheel-dir",
                scratch / "audited",
                pack(tree),
            ),
        )

        [audited] = (scratch / "audited").iterdir()
        tree = unpack(audited, scratch / "repaired")
        [dist_info] = tree.glob("*.dist-info")
        binaries = list_users_of_glib(tree)
        rename_symbols(binaries, scratch)
        rename_libqcore(binaries)
        add_licences(dist_info, list_packages(tree / BUNDLED))

        # meson-python ties native files to its interpreter, but these are loaded with ctypes.
        retagged = run_wheel("tags", "--python-tag=py3", "--abi-tag=none", pack(tree)).strip()
        return Path(shutil.copy(tree.parent / retagged, output))
