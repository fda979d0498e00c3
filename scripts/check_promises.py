"""Fails if anything that a release offered is gone or has changed.

`released.txt` has a line for each part of the Rust API, the Python signatures, the flags, the JSON
keys and the released model files. `--record` adds today's lines to it, and never removes one: run
it at each release. Both need the pages of `cargo doc`.
"""

import ast
import hashlib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "tests/fixtures/released.txt"
# A trait that a type lacks, or one that comes and goes with the compiler.
UNPROMISED = re.compile(r"impl !|\b(Freeze|UnsafeUnpin|StructuralPartialEq)\b")


def text_of(markup: str) -> str:
    """Rust as rustdoc shows it, on one line."""
    text = " ".join(html.unescape(re.sub("<[^>]*>", "", markup.replace("<div", " <div"))).split())
    return re.sub(r"(?<=\() |,? (?=\))", "", text)


def rust(pages: Path) -> Iterator[str]:
    for page in pages.glob("*.*.html"):
        name, own = page.name.split(".")[1], page.read_text().partition('<h2 id="blanket-')[0]
        inherent = re.split('<h2 id="(?:trait|synthetic|deref)-', own)[0]
        declaration = text_of(re.findall(r'(?s)<pre class="rust item-decl">(.*?)</pre>', own)[0])
        # Where a caller may list every field or variant, one more is a break too.
        is_open = "non_exhaustive" in declaration or "private field" in declaration
        found = [re.sub(r"#\[.*?\] ?| ?[{(].*", "", declaration) if is_open else declaration]
        if page.name.startswith("constant."):
            found = [declaration.partition(" =")[0]]
        found += re.findall(r'id="structfield\.[^>]*>.*?<code>(.*?)</code>', own)
        found += re.findall(r'(?s)<h[34] class="code-header">(.*?)</h[34]>', inherent)
        found += re.findall(r'(?s)<h3 class="code-header">(impl.*?)</h3>', own)
        for line in found[:1] + [text_of(markup) for markup in found[1:]]:
            # A caller never names an argument.
            line = re.sub(r"(?:(?<=\()|(?<=, ))[a-z_]\w*: ", "", line) if "fn " in line else line
            if not UNPROMISED.search(line):
                yield f"rust {name}: {line}"


def python(module: Path, prefix: str = "") -> Iterator[str]:
    """What a public module exports, from its own text or a private module's."""
    own = ast.parse(module.read_text()).body
    private = [ast.parse(file.read_text()) for file in sorted(module.parent.glob("_[a-z]*.py"))]
    items = [item for tree in private for item in tree.body] + own
    defined = {item.name: item for item in items if hasattr(item, "name")}

    def describe(item: ast.stmt, path: str) -> Iterator[str]:
        yield path
        if isinstance(item, ast.FunctionDef):
            given = item.args
            required = given.args[: len(given.args) - len(given.defaults)]
            defaults = [None] * len(required) + given.defaults + given.kw_defaults
            pairs = list(zip(given.args + given.kwonlyargs, defaults, strict=True))
            yield f"{path} requires {[argument.arg for argument, default in pairs if not default]}"
            for at, (argument, default) in enumerate(pairs):
                place = f" at {at}" if argument in given.args else ""
                value = f"={ast.unparse(default)}" if default else ""
                yield f"{path}({argument.arg}{value}){place}"
        if isinstance(item, ast.ClassDef):
            bases = [ast.unparse(base) for base in item.bases]
            yield from (f"{path} is a {base}" for base in bases if base not in defined)
            inherited = [part for base in bases if base in defined for part in defined[base].body]
            for part in inherited + item.body:
                fitted = re.findall(r"self\.([a-z]\w*_)(?::[^=\n]*)? = ", ast.unparse(part))
                yield from (f"{path}.{attribute}" for attribute in fitted)
                name = ast.unparse(part.target) if isinstance(part, ast.AnnAssign) else ""
                name = getattr(part, "name", name)
                if name == "__init__" or name[:1].isalpha():
                    yield from describe(part, f"{path}.{name}")

    exports = next(item for item in own if ast.unparse(item).startswith("__all__"))
    for name in ast.literal_eval(exports.value):
        yield from (f"python {line}" for line in describe(defined[name], prefix + name))


def program(snapshots: Path) -> Iterator[str]:
    """The tests keep these snapshots equal to what the program prints."""
    for page in (snapshots / "help.txt").read_text().split("$ fairmetric ")[1:]:
        command = page.partition("--help")[0].strip() or "fairmetric"
        for flags in re.findall(r"(?m)^(?:  (-\w), | {6})(--[\w-]+)( <)?", page):
            yield from (
                f"flag {command}: {flag}{flags[2] and ' VALUE'}" for flag in flags[:2] if flag
            )
        for option in re.split(r"(?m)^(?:  -\w, | {6})(?=--)", page)[1:]:
            choices = re.findall(r"(?m)^ +- ([\w-]+)", option)
            for listed in re.findall(r"\[possible values: ([^\]]*)", option):
                choices += re.findall(r"[\w-]+", listed)
            yield from (f"flag {command}: {option.split()[0]} {choice}" for choice in choices)
    yield from (f"key {line}" for line in (snapshots / "keys.txt").read_text().splitlines())


def model_files(fixtures: Path) -> Iterator[str]:
    """The tests open each of these, and compare what it gives with the table beside it."""
    for file in fixtures.glob("v*/*"):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
        yield f"file {file.parent.name}/{file.name}: {digest}"


def surface(root: Path, pages: Path) -> set[str]:
    fixtures, package = root / "tests/fixtures", root / "python/fairmetric"
    public = package.glob("[a-z]*.py")
    return {
        *rust(pages),
        *python(package / "__init__.py"),
        *(line for module in public for line in python(module, f"{module.stem}.")),
        *program(fixtures / "snapshots"),
        *model_files(fixtures / "models"),
    }


if __name__ == "__main__":
    released = set(RELEASED.read_text().splitlines())
    today = surface(ROOT, ROOT / "target/doc/fairmetric")
    if sys.argv[1:] == ["--record"]:
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(released | today)))
    sys.exit("\n".join(f"released, and now gone: {line}" for line in sorted(released - today)) or 0)
