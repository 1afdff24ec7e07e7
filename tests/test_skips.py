"""CI's check of skipped tests, on reports that pytest and Meson really write."""

import sys

import pytest
from support import ROOT, call

ABSENT = "../shared/data is absent"
SKIPS = {
    "in a test": "def test_a(): pytest.skip({!r})",
    "by a mark": "@pytest.mark.skip(reason={!r})\ndef test_a(): pass",
    "of a module": "pytest.skip({!r}, allow_module_level=True)",
}


def check(report, *flags, status):
    return call(sys.executable, ROOT / "tests/skips.py", *flags, report, status=status).stdout


@pytest.mark.parametrize(("reason", "status"), [(ABSENT, 0), ("gjs isn't installed", 1)])
def test_pytests_skips(tmp_path, reason, status):
    for index, text in enumerate(SKIPS.values()):
        (tmp_path / f"test_{index}.py").write_text("import pytest\n" + text.format(reason))
    call(sys.executable, "-m", "pytest", "--junitxml=report.xml", cwd=tmp_path)

    assert f"3  {reason}" in check(tmp_path / "report.xml", "--strict", status=status)
    assert "3 of 3 tests" in check(tmp_path / "report.xml", status=0)


@pytest.mark.parametrize(("reason", "status"), [("this processor lacks avx2", 0), ("tired", 1)])
def test_mesons_skips(tmp_path, reason, status):
    (tmp_path / "tap").write_text(f"1..2\nok 1 /a\nok 2 /b # SKIP {reason}\n")
    (tmp_path / "meson.build").write_text(
        "project('p')\ntest('t', find_program('cat'), args: files('tap'), protocol: 'tap')"
    )
    call("meson", "setup", "build", cwd=tmp_path)
    call("meson", "test", "-C", "build", cwd=tmp_path)

    report = tmp_path / "build/meson-logs/testlog.junit.xml"
    assert f"1  {reason}" in check(report, "--strict", status=status)
