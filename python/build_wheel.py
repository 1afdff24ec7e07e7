"""Builds the self-contained wheel, and prints its path. `./run wheel` calls this.

build_wheel.py BUILD_FOLDER OUTPUT_FOLDER
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from repair_wheel import repair, run

ROOT = Path(__file__).resolve().parent.parent

# A sibling of build/, so that both reach the sources by the same relative paths.
WORK = ROOT / "build-wheel"
REUSED_FOLDERS = "libqcore", "elements", "plugins", "pipelines", "python"
NINJA_RECORDS = ".ninja_log", ".ninja_deps"


def start_from(build: Path) -> None:
    """Ninja keeps each copied object whose sources and command line are the same, and no other."""
    shutil.rmtree(WORK, ignore_errors=True)
    for name in REUSED_FOLDERS:
        shutil.copytree(build / name, WORK / name, symlinks=True)
    for name in NINJA_RECORDS:
        shutil.copy2(build / name, WORK)


def build_with_system_libraries(build: Path, folder: Path) -> Path:
    options = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    [werror] = (option["value"] for option in options if option["name"] == "werror")
    # Drawing would bring Pango, Cairo and the X libraries along.
    setup = ["-Doverlay=disabled", f"-Dwerror={str(werror).lower()}"]

    start_from(build)
    run(
        *(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT),
        f"-Cbuild-dir={WORK}",
        *(f"-Csetup-args={option}" for option in setup),
    )
    [wheel] = folder.glob("*.whl")
    return wheel


def main() -> None:
    build, output = map(Path, sys.argv[1:])
    # patchelf comes from pip, into the folder of this interpreter.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            print(repair(build_with_system_libraries(build, Path(folder)), output))
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stdout}{error.stderr}{error}")


if __name__ == "__main__":
    main()
