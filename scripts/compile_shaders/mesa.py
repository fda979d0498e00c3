"""Mesa's drivers for AMD and NVIDIA cards, on shims that pretend that a card is there."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from packages import unpack


class Refused(Exception):
    """A compiler did not accept a shader."""


@dataclass(frozen=True)
class Driver:
    manifest: str
    shim: str
    variables: dict[str, str]

    def compile(self, helper: Path, shader: Path) -> str:
        """All that the driver prints while it makes the shader's pipeline."""
        root = install()
        libraries = root / "usr/lib/x86_64-linux-gnu"
        # The drivers need their release's libc, and so its loader.
        command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
        command += ["--preload", libraries / self.shim, helper, "pipeline", shader]
        variables = {
            "VK_DRIVER_FILES": str(root / "usr/share/vulkan/icd.d" / self.manifest),
            "VK_LOADER_LAYERS_DISABLE": "~all~",
            "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER": "1",
            "MESA_SHADER_CACHE_DISABLE": "1",
        }
        # NVK prints megabytes a word at a time, which a file takes faster than a pipe.
        with tempfile.TemporaryFile("w+") as log:
            environment = os.environ | variables | self.variables
            environment.pop("CUDA_VISIBLE_DEVICES", None)
            failed = subprocess.call(command, env=environment, stdout=log, stderr=log)
            log.seek(0)
            printed = log.read()
        if failed:
            raise Refused(f"{self.manifest} ended with status {failed}: {printed[-1000:]}")
        return printed


RADEON_RX_7900 = Driver(
    "radeon_icd.json",
    "libamdgpu_noop_drm_shim.so",
    {"AMDGPU_GPU_ID": "navi31", "RADV_DEBUG": "shaderstats,asm"},
)
NVIDIA_AMPERE = Driver(
    "nouveau_icd.json",
    "libnouveau_noop_drm_shim.so",
    {"NOUVEAU_CHIPSET": "172", "NAK_DEBUG": "print"},
)


def install() -> Path:
    return unpack("mesa", ["mesa-vulkan-drivers", "mesa-drm-shim"], release="trixie")


def amd_code(helper: Path, shader: Path) -> str:
    """The machine code, and then the statistics."""
    # wgpu compiles a shader of its own first, if it validates indirect dispatches.
    return RADEON_RX_7900.compile(helper, shader).rpartition("disasm:\n")[2]


def nvidia_code(helper: Path, shader: Path) -> str:
    """The code after the compiler's last pass, and then the statistics."""
    printed = NVIDIA_AMPERE.compile(helper, shader)
    return printed[printed.rfind("NAK IR") :].partition("Encoded shader:")[0]


def statistic(code: str, name: str) -> int:
    found = re.search(rf"^{name}: (\d+)$", code, re.MULTILINE)
    if not found:
        raise Refused(f'the driver printed no "{name}"')
    return int(found[1])
