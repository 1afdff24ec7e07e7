"""Prints the man page of a qcore command, which is made from its own --help."""

import re
import subprocess
import sys

ENDING = r"""
.SH ENVIRONMENT
.TP
.B QCORE_CPU
Caps the instruction set: reference, avx2, avxvnni, avx512vnni or neon.
Features can also be ruled out, as in \-vbmi or neon,\-dotprod,\-i8mm.
.TP
.B QCORE_PLUGIN_PATH
More folders of modules, with colons between them.
.SH EXIT STATUS
0 on success, 1 on a failure, 2 on wrong usage, and 130 after Ctrl\-C.
A failed or interrupted run leaves an earlier output as it was.
.SH EXAMPLES
.EX
qcore quantize net.onnx photos \-\-preset imagenet \-o net.int8.onnx
qcore eval net.int8.onnx labelled.txt \-\-reference net.onnx
qcore analyze net.onnx net.int8.onnx photos \-o report.html
.EE
.SH SEE ALSO
.BR gst\-launch\-1.0 (1),
.BR gst\-inspect\-1.0 (1).
The manual is in share/doc/qcore, under the prefix that qcore is installed in.
"""


def ask(*words: str) -> str:
    return subprocess.run([sys.argv[1], *words], stdout=subprocess.PIPE, check=True).stdout.decode()


def roff(text: str) -> str:
    return r"\&" + " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-")


def print_command(name: str) -> None:
    usage, *paragraphs = ask(name, "--help").split("\n\n")
    print(f".SS {roff(name)}\n.B {roff(usage.removeprefix('Usage:'))}")
    for paragraph in paragraphs:
        text, *options = re.split(r"^  (?=--)", paragraph, flags=re.MULTILINE)
        if text:
            print(f".PP\n{roff(text)}")
        for option in options:
            usage, meaning = re.split(r" {2,}| (?=[A-Z]?[a-z])", option, maxsplit=1)
            print(f".TP\n.B {roff(usage)}\n{roff(meaning)}")


def main() -> None:
    overview = ask("--help")
    usage, purpose, *_ = overview.split("\n\n")
    print(f'.TH QCORE 1 "" "{ask("--version").strip()}"')
    print(".SH NAME\nqcore \\- post-training quantization of vision networks")
    print(f".SH SYNOPSIS\n.B {roff(usage.removeprefix('Usage:'))}")
    print(f".SH DESCRIPTION\n{roff(purpose)}\n.SH COMMANDS")
    for name in re.findall(r"^  ([a-z]\S*) ", overview, re.MULTILINE):
        print_command(name)
    print(ENDING.strip())


if __name__ == "__main__":
    main()
