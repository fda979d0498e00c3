"""What the compilers make of one shader, and the targets that it must meet."""

import hashlib
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import fxc
import mesa
from loops import Loop, product_loop
from packages import ROOT, TOOLS

FEWEST_WAVES = 8
LEAST_SHARE = 0.7
FEWEST_PER_LOAD = 64
# The kernels whose product loops are held to the last two.
DENSE_PRODUCTS = ("product", "dense_product", "nearest", "transport_scores")

HEADINGS = [
    "Variant",
    "Workgroup B",
    "AMD registers",
    "Waves",
    "AMD spilled B",
    "NVK registers",
    "NVK spilled B",
    "Multiply-adds in the loop",
    "Per global load",
    "FXC",
]


@dataclass(frozen=True)
class Figures:
    name: str
    workgroup_bytes: int
    amd_registers: int
    waves: int
    amd_spilled_bytes: int
    nvk_registers: int
    nvk_spilled_bytes: int
    loop: Loop | None
    # None if FXC was not asked.
    fxc_errors: str | None

    def cells(self) -> list[str]:
        counts = [self.workgroup_bytes, self.amd_registers, self.waves, self.amd_spilled_bytes]
        counts += [self.nvk_registers, self.nvk_spilled_bytes]
        share = per_load = "-"
        if loop := self.loop:
            share = f"{loop.multiply_adds} of {loop.instructions}, {loop.share:.0%}"
            per_load = f"{loop.per_load:.0f}" if loop.global_loads else "no loads"
        verdict = "-" if self.fxc_errors is None else "fails" if self.fxc_errors else "passes"
        return [self.name, *map(str, counts), share, per_load, verdict]

    def misses(self) -> list[str]:
        found = []
        if self.amd_spilled_bytes:
            found.append(f"spills {self.amd_spilled_bytes} B under RADV")
        if self.nvk_spilled_bytes:
            found.append(f"spills {self.nvk_spilled_bytes} B under NVK")
        if self.waves < FEWEST_WAVES:
            found.append(f"has {self.waves} waves, under {FEWEST_WAVES}")
        if self.fxc_errors:
            found.append(f"fails FXC: {self.fxc_errors}")
        if not self.name.startswith(DENSE_PRODUCTS):
            return found
        if not self.loop:
            return [*found, "has no product loop"]
        if self.loop.share < LEAST_SHARE:
            found.append(f"has {self.loop.share:.1%} multiply-adds, under {LEAST_SHARE:.0%}")
        if self.loop.per_load < FEWEST_PER_LOAD:
            per_load = self.loop.per_load
            found.append(f"has {per_load:.1f} multiply-adds to a load, under {FEWEST_PER_LOAD}")
        return found


def remembered(compiler: Callable[[Path, Path], str], helper: Path, shader: Path) -> str:
    """A compiler takes seconds, so its answer is kept until the shader or the tools change."""
    here = Path(__file__)
    tools = [here.with_name(name) for name in ("helper.rs", "mesa.py", "fxc.py", "fxc.c")]
    tools += [ROOT / "src/backend/gpu" / name for name in ("context.rs", "kernels.rs")]
    inputs = b"".join(path.read_bytes() for path in [shader, ROOT / "Cargo.lock", *tools])
    kept = TOOLS / "answers" / f"{hashlib.sha256(inputs).hexdigest()}.{compiler.__name__}"
    if kept.exists():
        return kept.read_text()
    answer = compiler(helper, shader)
    kept.parent.mkdir(exist_ok=True)
    # Another thread may be reading the answer for the same variant of another job.
    with NamedTemporaryFile("w", dir=kept.parent, delete=False) as draft:
        draft.write(answer)
    Path(draft.name).replace(kept)
    return answer


def measure(helper: Path, shader: Path, with_fxc: bool, keep: Path | None) -> Figures:
    memory = subprocess.run([helper, "memory", shader], capture_output=True, text=True)
    if memory.returncode:
        raise mesa.Refused(memory.stderr)
    amd = remembered(mesa.amd_code, helper, shader)
    nvidia = remembered(mesa.nvidia_code, helper, shader)
    if keep:
        (keep / f"{shader.stem}.amd.txt").write_text(amd)
        (keep / f"{shader.stem}.nvk.txt").write_text(nvidia)
        hlsl = subprocess.check_output([helper, "hlsl", shader])
        (keep / f"{shader.stem}.hlsl").write_bytes(hlsl)
    return Figures(
        name=shader.stem,
        workgroup_bytes=int(memory.stdout),
        amd_registers=mesa.statistic(amd, "VGPRs"),
        waves=mesa.statistic(amd, "Subgroups per SIMD"),
        # Scratch holds a wave's private arrays and spilled vector registers. Spilled scalar
        # registers go to lanes of vector registers instead.
        amd_spilled_bytes=mesa.statistic(amd, "Scratch size")
        + 4 * mesa.statistic(amd, "Spilled SGPRs"),
        nvk_registers=mesa.statistic(nvidia, "Num GPRs"),
        nvk_spilled_bytes=mesa.statistic(nvidia, "SLM size"),
        loop=product_loop(amd),
        fxc_errors=remembered(fxc.errors, helper, shader) if with_fxc else None,
    )
