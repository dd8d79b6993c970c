"""Checks the multiply-add loops of the AVX2 and AVX-512 kernels in an x86-64 release build.

A loop that keeps an accumulator on the stack computes the same result at half the speed, and whether it does
depends on the compiler's version. This reads the machine code, so it needs neither a clock nor that CPU.

Usage: python .ci/check_spills.py target/release/optforge
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

# A loop with fewer multiply-adds is not limited by registers.
MIN_MULTIPLY_ADD_COUNT = 4
# The multiply-adds in the largest tiles. Two run in a cycle, and a core decodes at least 4.5 instructions.
TILE_SIZE = 12
MAX_TILE_LENGTH = 27
# Each of these modules must have a loop of `TILE_SIZE` for each register kind. Otherwise the loop is no
# longer vectorized, or this script no longer recognizes it.
TILED_MODULES = ["matmul::tile", "convolution::pixel_products", "convolution::weight_gradient"]
REGISTER_KINDS = ["ymm", "zmm"]


class Instruction(NamedTuple):
    address: int
    text: str


class Loop(NamedTuple):
    function: str
    instructions: list[Instruction]

    def count_matches(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, instruction.text)) for instruction in self.instructions)

    def count_multiply_adds(self, register_kind: str = "[yz]mm") -> int:
        return self.count_matches(rf"^vfn?m(add|sub)\d+p[sd] .*%{register_kind}")

    def count_spills(self) -> int:
        """Counts the stack slots that the loop both stores a vector to and reads."""
        text = "\n".join(instruction.text for instruction in self.instructions)
        slots = set(re.findall(r"%[yz]mm\d+,(\S*\(%rsp\))$", text, re.MULTILINE))
        return sum(f" {slot}," in text for slot in slots)


def find_inner_loops(disassembly: str) -> Iterator[Loop]:
    """Finds the kernels' loops that have no branch but their last instruction."""
    for function_text in disassembly.split("\n\n"):
        header, _, body = function_text.strip().partition("\n")
        if "optforge_kernels" not in header:
            continue
        block: list[Instruction] = []
        for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", body, re.MULTILINE):
            block.append(Instruction(int(address, 16), text))
            if not text.startswith(("j", "ret")):
                continue
            jump = re.match(r"j\w+ +([0-9a-f]+) ", text)
            if jump and block[0].address <= (target := int(jump[1], 16)) <= block[-1].address:
                yield Loop(header, [instruction for instruction in block if instruction.address >= target])
            block = []


def find_faults(loops: list[Loop]) -> Iterator[str]:
    for loop in loops:
        location = f"the loop at {loop.instructions[0].address:#x} in {loop.function}"
        multiply_add_count = loop.count_multiply_adds()
        if multiply_add_count >= MIN_MULTIPLY_ADD_COUNT and loop.count_spills():
            yield f"{location} spills {loop.count_spills()} vectors"
        is_tile = multiply_add_count == TILE_SIZE and any(name in loop.function for name in TILED_MODULES)
        if is_tile and len(loop.instructions) > MAX_TILE_LENGTH:
            yield f"{location} has {len(loop.instructions)} instructions; the limit is {MAX_TILE_LENGTH}"
    for module in TILED_MODULES:
        for kind in REGISTER_KINDS:
            if not any(
                module in loop.function and loop.count_multiply_adds(kind) == TILE_SIZE for loop in loops
            ):
                yield f"{module} has no loop of {TILE_SIZE} multiply-adds on {kind} registers"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", sys.argv[1]]
    loops = list(find_inner_loops(subprocess.run(command, check=True, capture_output=True, text=True).stdout))
    if faults := list(find_faults(loops)):
        sys.exit("\n".join(faults))
    loop_count = sum(loop.count_multiply_adds() >= MIN_MULTIPLY_ADD_COUNT for loop in loops)
    print(f"{loop_count} multiply-add loops keep their vectors in registers")


if __name__ == "__main__":
    main()
