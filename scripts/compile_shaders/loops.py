"""Finds the product loop in AMD machine code, and counts what it does.

The product loop is the one with the most f32 multiply-adds outside its inner loops, and the longest
if several tie. Every instruction from its head to its last branch back counts once, waits and inner
loops included, except for hints to the scheduler. Each half of a dual-issue instruction counts as
an instruction, so that pairing them moves no figure.
"""

import re
from dataclasses import dataclass

HINTS = ("s_clause", "s_delay_alu", "s_nop", "s_set_inst_prefetch_distance")
MULTIPLY_ADD = re.compile(r"v_(dual_)?(fma|fmac|fmaak|fmamk)_f32")
GLOBAL_LOAD = re.compile(r"(buffer|global|flat)_load")


@dataclass(frozen=True)
class Loop:
    instructions: int
    multiply_adds: int
    # Loads by the vector unit, of any width. Scalar loads serve a whole wave, and are left out.
    global_loads: int

    @property
    def share(self) -> float:
        return self.multiply_adds / self.instructions

    @property
    def per_load(self) -> float:
        return self.multiply_adds / self.global_loads if self.global_loads else float("inf")


def parse(code: str) -> tuple[list[str], list[range]]:
    """The instructions' names, and the places of those in each loop."""
    names: list[str] = []
    labels: dict[str, int] = {}
    loops: dict[str, range] = {}
    latest: list[str] = []
    for line in code.splitlines():
        if label := re.match(r"(BB\d+):", line):
            labels[label[1]] = len(names)
        elif repeat := re.match(r"\t\(then repeated (\d+) times", line):
            names += latest * int(repeat[1])
        elif line.startswith("\t"):
            halves = [half.split() for half in line.partition(";")[0].split("::")]
            latest = [words[0] for words in halves if words and not words[0].startswith(HINTS)]
            names += latest
            if "branch" in line and (head := halves[0][-1]) in labels:
                loops[head] = range(labels[head], len(names))
    return names, list(loops.values())


def product_loop(code: str) -> Loop | None:
    """None if no loop has a multiply-add."""
    names, loops = parse(code)

    def own_multiply_adds(loop: range) -> int:
        inner = [other for other in loops if other != loop and other[0] in loop]
        own = set(loop).difference(*(other for other in inner if other[-1] in loop))
        return sum(bool(MULTIPLY_ADD.match(names[at])) for at in own)

    best = max(loops, key=lambda loop: (own_multiply_adds(loop), len(loop)), default=None)
    if best is None or not own_multiply_adds(best):
        return None
    body = names[best.start : best.stop]
    return Loop(
        instructions=len(body),
        multiply_adds=sum(bool(MULTIPLY_ADD.match(name)) for name in body),
        global_loads=sum(bool(GLOBAL_LOAD.match(name)) for name in body),
    )
