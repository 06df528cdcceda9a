"""Runs the manual's examples, and follows its links.

A page's `sh` and `python` blocks run in order, in one shell and one namespace, in a fresh folder that holds a copy of
examples/. Blocks fenced as `console` or `text` are not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These pages need ArviZ, so benches/arviz_example.py and benches/research_page.py run them.
RUN_ELSEWHERE = {"export.md", "research.md"}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
BLOCK_ENDED = "the block has ended"


def blocks(page: Path) -> list[tuple[str, str]]:
    """The language and the source of each block that is to be run."""
    fenced = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, source) for language, source in fenced if language not in {"console", "text"}]


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_in(shell: subprocess.Popen[str], source: str) -> None:
    """Waits for the block to end. The shell exits at a command that fails, and pytest shows its standard error."""
    assert shell.stdin and shell.stdout
    shell.stdin.write(f"{{\n{source}}} </dev/null >&2\necho {BLOCK_ENDED}\n")
    shell.stdin.flush()
    assert shell.stdout.readline().strip() == BLOCK_ENDED, source


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for bash")
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if page.name not in RUN_ELSEWHERE and blocks(page)], ids=lambda page: page.name
)
def test_the_examples_run(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # The wheel's `dhgp` command lies beside its Python.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace: dict[str, object] = {}
    bash = ["bash", "-euo", "pipefail"]
    with subprocess.Popen(bash, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as shell:
        for language, source in blocks(page):
            assert language in {"sh", "python"}, f"nothing runs a block fenced as {language!r}"
            if language == "sh":
                run_in(shell, source)
            else:
                exec(compile(source, page.name, "exec"), namespace)


def test_every_relative_link_resolves() -> None:
    broken = []
    for page in [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
