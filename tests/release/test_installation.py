"""An installed copy in any prefix, its man page, and its completion."""

import re
from pathlib import Path

import pytest
from release import interface
from support import BUILD, ROOT, call, qcore, qcore_json

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    for path in root.rglob("*.pc"):
        path.write_text(path.read_text().replace("prefix=", f"prefix={root}", 1))
    [command] = root.rglob("bin/qcore")
    return command.parents[1]


def test_the_command_and_the_plugin_find_their_own_libraries(prefix):
    [plugin] = prefix.rglob("libgstqcore.so")
    found = call("env", "-i", "/usr/bin/ldd", prefix / "bin/qcore", plugin).stdout

    assert str(prefix) in found
    assert str(BUILD) not in found and "not found" not in found


def test_the_main_job_with_the_manuals_settings(prefix, tmp_path):
    [library] = prefix.rglob("libqcore-1.0.so")
    manual = (ROOT / "docs/installation.md").read_text()
    script = "\n".join([*re.findall(r"^    (export .*)", manual, re.M), '"$0"'])
    clean = f"HOME={tmp_path}", "PATH=/usr/bin:/bin", f"prefix={prefix}", f"libdir={library.parent}"

    result = call("env", "-i", *clean, "bash", "-c", script, HERE / "check-installed.sh")
    assert "The command, the plugin, Python and C agree." in result.stdout


def test_the_man_page_has_every_command_and_option(prefix):
    page = prefix / "share/man/man1/qcore.1"
    shown = call("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=300n", page)
    parts = re.split(r"^   ([a-z]\S*)$", shown.stdout, flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))

    assert shown.stderr == ""
    assert {
        command: re.findall(r"^ {7}--(?:\[no-\])?(\S+)", text, re.M)
        for command, text in sections.items()
    } == interface.options()
    assert re.search(r"--output PATH\s+Where to write", sections["quantize"])


@pytest.fixture
def complete(prefix):
    """What Bash would offer for the last of these words."""
    script = (
        '. "$0"; COMP_WORDS=(qcore "$@"); COMP_CWORD=$#; word=${COMP_WORDS[-1]};'
        ' _qcore qcore "${word#=}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
    )
    path = prefix / "share/bash-completion/completions/qcore"
    return lambda *words: call("bash", "-c", script, path, *words).stdout.split()


def test_completion_of_commands_and_options(complete):
    options = interface.options()

    assert complete("") == [*options, "--help", "--version"]
    assert complete("ana") == ["analyze", "analyze-dumps"]
    for command, names in options.items():
        offered = [word[2:] for word in complete(command, "--") if not word.startswith("--no-")]
        assert offered == names
    assert complete("quantize", "--no-b") == ["--no-bias-correction"]
    assert complete("quantize", "net") == complete("quantize", "-o", "") == []


def test_completion_of_registered_names(complete):
    assert complete("quantize", "--platform", "") == qcore_json("list")["platforms"]
    assert complete("quantize", "--format", "=", "mnn-s") == ["mnn-scales"]
    assert complete("quantize", "--method", "=") == qcore_json("list")["methods"]


@pytest.mark.parametrize(
    "option", ["effort", "weights-only", "preset", "resize", "filter", "layout", "on-error"]
)
def test_completion_offers_the_values_that_an_error_lists(complete, option, tmp_path):
    stored = HERE / "stored/0.1.0"
    job = "quantize", stored / "net.onnx", stored / "photos", "-o", tmp_path / "out.onnx"
    refusal = qcore(*job, f"--{option}=wrong", status=2).stderr
    known = re.split("can be |one of ", refusal.strip())[1].split(", ")

    assert complete("quantize", f"--{option}", "") == known
