"""Fails if a file imports from a layer above its own, if files import each other in a circle, or if
the library knows a flag.

A name counts as imported from the file that defines it, whatever re-exports lie between. Tests may
import anything.
"""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A module may import those on earlier lines, and none beside it or later.
LAYERS = [
    ["diagnostic", "simd"],
    ["options"],
    ["io", "optim"],
    ["data"],
    ["problem", "trees"],
    ["backend"],
    ["provenance", "run"],
    ["metric"],
    ["lfr", "release", "retrieval"],
    ["model_file"],
    ["audit", "export", "synthetic"],
    ["cluster"],
]
# The audit's figures take columns. Only these of its files may know a model.
AUDIT_OF_MODELS = re.compile(r"audit/(lfr|metric|options|report|retrieval)\b")
RUST_CRATES = ["src/lib.rs", "src/bin/fairmetric/main.rs", "python/src/lib.rs"]

Name = tuple[str, ...]
Graph = dict[Path, set[Path]]


def expand(tree: str) -> Iterator[tuple[Name, str]]:
    """The paths in a `use` tree, each with the name that it binds."""
    while braces := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        inner = ",".join(braces[1] + part.strip() for part in braces[2].split(",") if part.strip())
        tree = tree[: braces.start()] + inner + tree[braces.end() :]
    for part in tree.split(","):
        path, _, alias = part.strip().partition(" as ")
        names = tuple(path.removesuffix("::self").split("::"))
        yield names, alias or names[-1]


class Crate:
    """The modules of a Rust crate, and what each imports."""

    def __init__(self, root: Path) -> None:
        self.files: dict[Name, Path] = {}
        self.code: dict[Name, str] = {}
        self.bound: dict[Name, dict[str, Name]] = {}
        self.add((), root)

    def add(self, module: Name, file: Path) -> None:
        code = re.sub(r'"(?:\\.|[^"\\])*"|\'"\'|//.*', "", file.read_text().replace("\\\n", ""))
        code = re.sub(r"#\[cfg\(test\)\]\s*(pub\S* )?mod \w+(;|\s*\{[\s\S]*)", "", code)
        self.files[module], self.code[module] = file, code
        trees = re.findall(r"\buse ([^;]+);", code)
        self.bound[module] = {name: path for tree in trees for path, name in expand(tree)}
        for child in re.findall(r"\bmod (\w+);", code):
            flat = file.parent / f"{child}.rs"
            self.add((*module, child), flat if flat.exists() else file.parent / child / "mod.rs")

    def home(self, module: Name, path: Name) -> Name | None:
        """The module that defines what `path` means in `module`; `None` if another crate does."""
        for index, name in enumerate(path):
            bound = self.bound[module].get(name)
            if name in ("crate", "self", "super"):
                module = {"crate": (), "self": module, "super": module[:-1]}[name]
            elif (*module, name) in self.files:
                module = (*module, name)
            elif bound and bound[0] != name:
                return self.home(module, bound + path[index + 1 :])
            else:
                return module if index else None
        return module

    def imports(self) -> Graph:
        graph: Graph = {}
        for module, code in self.code.items():
            trees = re.findall(r"(?m)^\s*use ([^;]+);", code)
            paths = [path for tree in trees for path, _ in expand(tree)]
            body = re.sub(r"\buse [^;]+;", "", code)
            paths += [tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+", body)]
            homes = {self.home(module, path) for path in paths} - {None, module}
            graph[self.files[module]] = {self.files[home] for home in homes}
        return graph


def python_imports(package: Path) -> Graph:
    graph: Graph = {}
    for file in package.glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text()))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        own = [name.split(".")[1] for name in modules if name.startswith(f"{package.name}.")]
        graph[file] = {package / f"{name}.py" for name in own}
    return graph


def against_the_layers(library: Graph, source: Path) -> Iterator[str]:
    level = {name: index for index, names in enumerate(LAYERS) for name in names}
    for file, imported in library.items():
        ours = file.relative_to(source).with_suffix("")
        if ours.parts[0] not in (*level, "lib"):
            yield f"{ours} is in no layer"
            continue
        for theirs in sorted(other.relative_to(source).with_suffix("") for other in imported):
            low, high = theirs.parts[0], ours.parts[0]
            if low != high and level.get(low, len(LAYERS)) >= level.get(high, len(LAYERS)):
                yield f"{ours} imports {theirs}, which is not in a layer below"
            if high == "audit" and low in ("lfr", "metric", "retrieval"):
                if not AUDIT_OF_MODELS.match(ours.as_posix()):
                    yield f"{ours} imports {theirs}, but should take columns and not a model"


def circles(graph: Graph, root: Path) -> Iterator[str]:
    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        yield "a circle: " + " -> ".join(str(file.relative_to(root)) for file in circle)
        graph[circle[0]].remove(circle[1])


# Settings that the program spells otherwise, or leaves out of its messages.
NOT_FLAGS = (
    "table",
    "person-id",
    "document-id",
    "first-row",
    "score-column",
    "sql-table",
    "answer-weight",
    "answer-columns",
    "unused-columns",
    "without-groups",
)


def flags_in(library: Graph, root: Path) -> Iterator[str]:
    """The library spells no flag, and the program has one for each setting that a message names."""
    known = re.findall(r"--([\w-]+)", (root / "tests/fixtures/snapshots/help.txt").read_text())
    for file in library:
        code, name = re.sub(r"(?m)^\s*//.*", "", file.read_text()), file.relative_to(root)
        for flag in re.findall(r"(?<![\w-])--([a-z][\w-]*)", code):
            if flag in known:
                yield f"{name} spells the flag --{flag}"
        for setting in re.findall(r'(?:"\s*\[|message!\(\[|Usage,\s+\[)([a-z_]+)(?:\]| =)', code):
            if setting.replace("_", "-") not in (*known, *NOT_FLAGS):
                yield f"{name} names the setting {setting}, which has no flag"


def faults(root: Path) -> list[str]:
    graphs = [Crate(root / crate).imports() for crate in RUST_CRATES]
    found = [*against_the_layers(graphs[0], root / "src"), *flags_in(graphs[0], root)]
    for graph in (*graphs, python_imports(root / "python" / "fairmetric")):
        found += circles(graph, root)
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or 0)
