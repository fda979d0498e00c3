"""Unpacks Debian packages under target/, so that the machine's own stay as they are."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "target" / "compilers"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def debian_mirror() -> str:
    """The address from which apt takes Debian's main archive."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()
    if not mirrors:
        sys.exit("apt knows no Debian mirror. Use a Debian machine, and run apt-get update.")
    return mirrors[0]


def unpack(name: str, packages: list[str], release: str | None = None) -> Path:
    """The folder that holds `packages`, which are fetched on first use.

    With a `release`, all that they depend on comes too, down to libc. Otherwise they are of the
    machine's own release, and only the dependencies that it lacks come with them.
    """
    folder = TOOLS / name
    if folder.exists():
        return folder
    if not shutil.which("apt-get"):
        sys.exit("This script takes its compilers from Debian's packages, so it needs apt.")
    print(f"Fetching {', '.join(packages)} into {folder}", file=sys.stderr)
    TOOLS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS) as temporary:
        work = Path(temporary)
        for part in ("lists/partial", "archives/partial", "empty"):
            (work / part).mkdir(parents=True)
        options = {"Dir::Cache": work, "Debug::NoLocking": 1, "APT::Sandbox::User": "root"}
        if release:
            source = f"deb [signed-by={KEYRING}] {debian_mirror()} {release} main\n"
            (work / "sources.list").write_text(source)
            (work / "status").touch()
            options |= {
                "Dir::Etc::SourceList": work / "sources.list",
                "Dir::Etc::SourceParts": work / "empty",
                "Dir::State::Lists": work / "lists",
                "Dir::State::status": work / "status",
            }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
        if release:
            subprocess.run([*apt, "update"], check=True)
        fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, *fetch, *packages], check=True, stdout=subprocess.DEVNULL)
        for archive in (work / "archives").glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, work / "root"], check=True)
        (work / "root").rename(folder)
    return folder
