"""Results as Markdown tables."""

import sys
from typing import Any


def row(*cells: Any) -> None:
    print("| " + " | ".join(f"{c:.5g}" if isinstance(c, float) else str(c) for c in cells) + " |")
    sys.stdout.flush()


def header(title: str, *names: str) -> None:
    print(f"\n## {title}\n")
    row(*names)
    row(*["---"] * len(names))
