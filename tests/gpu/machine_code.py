"""Checks the CUDA kernels' machine code for sm_90, and counts its instructions.

    ./run python tests/gpu/machine_code.py build/plugins/cuda/kernels.fatbin

It needs cuobjdump and nvdisasm, from the CUDA toolkit. Counts take in both sides of every branch,
so a thread runs no more than they say.
"""

import re
import subprocess
import sys
from dataclasses import dataclass

MULTIPLIES = ("IMMA", "IDP", "FFMA")
# By kernel: the outputs of a thread, and the most instructions for each of them.
ENDINGS = {
    "qc_gemm_mma_64x64_bytes": (32, 9.3),
    "qc_gemm_mma_128x64_bytes": (64, 9.3),
    "qc_gemm_mma_128x128_bytes": (64, 9.3),
    "qc_gemm_mma_64x64_residual": (32, 16.8),
    "qc_gemm_mma_128x64_residual": (64, 16.8),
    "qc_gemm_mma_128x128_residual": (64, 16.8),
}
# With a 3x3 window, their loops run once.
DEPTHWISE = {"qc_depthwise_s1_bytes": (16, 60), "qc_depthwise_s2_bytes": (16, 60)}


@dataclass
class Instruction:
    address: int
    conditional: bool
    opcode: str
    operands: list

    def written(self):
        """The registers that a load fills."""
        first = int(self.operands[0][1:])
        count = 4 if ".128" in self.opcode else 2 if ".64" in self.opcode else 1
        return set(range(first, first + count))

    def read(self):
        sources = self.operands if self.opcode.startswith("ST") else self.operands[1:]
        return {int(number) for number in re.findall(r"\bR(\d+)", " ".join(sources))}


def disassemble(binary):
    command = ["cuobjdump", "-sass", "-arch", "sm_90", binary]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    kernels = {}
    for part in listing.split("Function : ")[1:]:
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(@\S+ )?(\S+?)(?: (.*?))?\s*;", part)
        kernels[part.split()[0]] = [
            Instruction(int(address, 16), bool(predicate), opcode, operands.split(", "))
            for address, predicate, opcode, operands in lines
            if opcode != "NOP"
        ]
    return kernels


def split_at_main_loop(code):
    """The outermost loop that multiplies, and what follows it."""
    first = next(i.address for i in code if i.opcode.startswith(MULTIPLIES))
    jumps = [(int(i.operands[-1], 16), i.address) for i in code if i.opcode.startswith("BRA")]
    start, end = min((to, at) for to, at in jumps if to <= first <= at)
    return [i for i in code if start <= i.address <= end], [i for i in code if i.address > end]


def count_early_uses(loop):
    """Instructions that wait for a global load of the same pass before its products are done."""
    last = max(n for n, i in enumerate(loop) if i.opcode.startswith(MULTIPLIES))
    in_flight, by_target, uses = set(), {}, 0
    for instruction in loop[:last]:
        in_flight |= by_target.get(instruction.address, set())
        uses += bool(instruction.read() & in_flight)
        if instruction.opcode.startswith("LDG."):
            in_flight |= instruction.written()
        if instruction.opcode.startswith("BRA"):
            by_target.setdefault(int(instruction.operands[-1], 16), set()).update(in_flight)
            in_flight = in_flight if instruction.conditional else set()
    return uses


def check(name, code):
    """Yields a measure, its value and its limit."""
    yield "spills", sum(i.opcode.startswith(("STL", "LDL")) for i in code), 0
    if name.startswith("qc_gemm"):
        loop, ending = split_at_main_loop(code)
        yield "waits for a load", count_early_uses(loop), 0
        if name in ENDINGS:
            yield "ending, per output", len(ending) / ENDINGS[name][0], ENDINGS[name][1]
    if name in DEPTHWISE:
        yield "whole, per output", len(code) / DEPTHWISE[name][0], DEPTHWISE[name][1]


def main(binary):
    kernels = disassemble(binary)
    failed = sorted({*ENDINGS, *DEPTHWISE} - set(kernels))
    for name, code in sorted(kernels.items()):
        results = list(check(name, code))
        print(f"{name:30}", "; ".join(f"{what}: {value:.3g}" for what, value, _ in results))
        failed += [f"{name} ({what})" for what, value, limit in results if value > limit]
    if failed:
        sys.exit("Missing, or over the limit: " + ", ".join(failed))


if __name__ == "__main__":
    main(*sys.argv[1:])
