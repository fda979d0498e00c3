"""The manual's examples run, the flags that it names exist, and its links lead somewhere.

A page's `sh` and `python` blocks run in order, in one folder. A comment on the line above a block
changes that: `<!-- not run: REASON -->` skips it, and `<!-- exits with N -->` expects that code.
"""

import functools
import os
import re
import subprocess
from typing import NamedTuple

import pytest
from conftest import PROGRAM, ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "datasets/README.md"]

FENCE = re.compile(r"(?ms)^(?:<!-- ([^\n]*) -->\n)?( *)```([^\n]*)\n(.*?)^ *```$")
# Blocks in any other language would go untested without anyone noticing. Rust's are doctests.
LANGUAGES = {"sh", "python", "rust", "text", "toml", "json"}
CARGO_RUN = "cargo run --release --"
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
# Quoted commands that begin so are another tool's, and so are their flags.
OTHER_TOOLS = ("cargo ", "pip ", "python ", "benches/", "scripts/")
# Only a hang reaches this.
PATIENCE = 300


class Block(NamedTuple):
    line: int
    marker: str
    language: str
    code: str


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCE.finditer(text):
        marker, indent, language, code = found.groups(default="")
        code = re.sub(f"(?m)^{indent}", "", code).replace(CARGO_RUN, "fairmetric")
        yield Block(text.count("\n", 0, found.start(4)), marker, language.split(",")[0], code)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


@each(MANUAL)
@pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")
def test_the_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/fairmetric").symlink_to(PROGRAM)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for line, marker, language, code in blocks(page):
        place = f"{page.name}:{line}"
        assert language in LANGUAGES, f"{place}: name the block's language"
        known = re.fullmatch(r"|not run: .+|exits with (\d+)", marker)
        assert known, f"{place}: unknown marker"
        is_run = not marker.startswith("not run")
        if language == "python":
            # The blank lines make a traceback show the page's own line.
            compiled = compile("\n" * line + code, page, "exec")
            if is_run:
                exec(compiled, names)
        elif language == "sh" and is_run:
            shell = ["bash", "-euo", "pipefail", "-c", code]
            done = subprocess.run(
                shell, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE
            )
            assert done.returncode == int(known[1] or 0), f"{place}\n{code}\n{done.stderr}"


@functools.cache
def usage(*command):
    """A command's subcommands, and the flags that it or any of those takes."""
    text = subprocess.check_output([PROGRAM, *command, "--help"], text=True)
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    subcommands = set(re.findall(r"(?m)^  ([a-z]+) ", listed)) - {"help"}
    flags = set(FLAG.findall(" ".join(re.findall(r"(?m)^(?:  -\w, | {6})--[\w-]+", text))))
    return subcommands, flags.union(*(usage(*command, name)[1] for name in subcommands))


def unknown_words(quote):
    """The subcommands and flags in a quoted command, or part of one, that the program lacks."""
    words = quote.split()
    is_whole = words[0] == "fairmetric"
    words, command = words[is_whole:], ()
    while words and words[0] in usage(*command)[0]:
        command += (words.pop(0),)
    subcommands, flags = usage(*command)
    if (is_whole or command) and subcommands and words and re.fullmatch("[a-z]+", words[0]):
        return [words[0]]
    return [flag for flag in FLAG.findall(quote) if flag not in flags]


@each(MANUAL)
def test_the_commands_and_flags_exist(page):
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    quotes = [span for span in spans if span and not span.startswith(OTHER_TOOLS)]
    for block in blocks(page):
        if block.language == "sh":
            quotes += re.findall(r"(?m)^fairmetric [^|&;\n]*", block.code.replace("\\\n", " "))
    # A flag of one of the scripts may be quoted by itself.
    scripts = " ".join(script.read_text() for script in ROOT.glob("scripts/*.*"))
    unknown = {quote: unknown_words(quote) for quote in set(quotes) - set(FLAG.findall(scripts))}
    assert {quote: words for quote, words in unknown.items() if words} == {}


def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        found.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    earlier = (found[:at].count(anchor) for at, anchor in enumerate(found))
    return {
        f"{name}-{count}" if count else name for name, count in zip(found, earlier, strict=True)
    }


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each(MANUAL + OTHER_PAGES)
def test_the_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))
    relative = [link for link in links if not re.match("[a-z]+:", link)]
    assert [link for link in relative if not resolves(link, page)] == []


def test_each_command_has_a_short_help_whose_example_runs(cli, tmp_path):
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    fits = [("fit", name) for name in sorted(usage("fit")[0])]
    for command in fits + [(name,) for name in sorted(usage()[0] - {"fit"})]:
        text = cli(*command, "-h")
        flags = re.findall(r"(?m)^(?:  -\w, | {6})--", text.partition("Example:")[0])
        assert len(flags) <= 16, text
        example = re.search(r"Example:\n  fairmetric ((.*\\\n)*.*)", text)[1]
        subprocess.run(["bash", "-c", f'"$0" {example}', PROGRAM], cwd=tmp_path, check=True)


@pytest.mark.parametrize("example", sorted(path.stem for path in ROOT.glob("examples/*.rs")))
def test_the_rust_examples_run(example, tmp_path):
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    assert subprocess.check_output([ROOT / "target/debug/examples" / example], cwd=tmp_path)
