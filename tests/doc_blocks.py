"""Reads the code blocks of the manual, and runs a page's blocks as a reader would paste them.

docs/internals/contributing.md describes the comments that change how a block is treated.
`python tests/doc_blocks.py PAGE [gpu]` runs one page in the current folder.
"""

import doctest
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import ModuleType

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("plugins/contrib/*/README.md")),
]
PYTHON, SHELL = ("python", "pycon"), ("sh", "console")
OTHER_LANGUAGES = ("text", "cpp", "csv", "diff", "ini", "json", "textproto", "toml", "yaml")
DIRECTIVES = ("file", "exit status", "needs", "not run")

EARLY_FAILURE = 99
"""The exit status of a script whose failing command was not its last. No command has it."""


@dataclass(frozen=True)
class Block:
    """A fenced block, with the directives of the comment on the line above it."""

    place: str
    language: str
    text: str
    directives: dict[str, str]

    @property
    def is_run(self):
        return self.language in PYTHON + SHELL and not {"file", "not run"} & self.directives.keys()

    @property
    def needs(self):
        return set(re.findall(r"[\w.]+", self.directives.get("needs", "")))

    def missing_modules(self):
        return {module for module in self.needs - {"gpu"} if not find_spec(module)}

    def shell_lines(self):
        """Return what a reader would type, with continued lines joined and output left out."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "console":
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return lines

    def compiled(self):
        """Return the block's Python as code objects, without the output that it shows."""
        if self.language == "python":
            return [compile(self.text, self.place, "exec")]
        examples = doctest.DocTestParser().get_examples(self.text)
        return [compile(example.source, self.place, "single") for example in examples]


def blocks_of(page):
    blocks = []
    for before, token in pairwise([None, *MarkdownIt().parse(page.read_text())]):
        if token.type == "fence":
            comment = before and re.fullmatch(r"\s*<!-- (.*) -->\s*", before.content)
            parts = comment[1].split("; ") if comment else []
            directives = dict(part.partition(": ")[::2] for part in parts)
            blocks.append(
                Block(f"{page}:{token.map[0] + 1}", token.info, token.content, directives)
            )
    return blocks


def run_page(page, has_gpu):
    """Run the blocks in order, and raise at the first one that fails."""
    session = sys.modules["__main__"] = ModuleType("__main__")
    sys.path.insert(0, "")  # As in an interactive session.
    for block in blocks_of(page):
        if name := block.directives.get("file"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(block.text)
            if block.text.startswith("#!"):
                Path(name).chmod(0o755)
        elif block.is_run and not block.missing_modules() and (has_gpu or "gpu" not in block.needs):
            print(f"==> {block.place}", flush=True)
            if block.language in SHELL:
                _run_shell(block)
            else:
                for code in block.compiled():
                    exec(code, vars(session))


def _run_shell(block):
    lines, expected = block.shell_lines(), block.directives.get("exit status", "0").split(" or ")
    if expected != ["0"]:
        lines.insert(-1, "trap - ERR")
    script = "\n".join([f"trap 'exit {EARLY_FAILURE}' ERR", *lines])
    status = subprocess.run(["bash", "-o", "pipefail", "-c", script]).returncode
    if str(status) not in expected:
        how = "a command failed" if status == EARLY_FAILURE else f"its exit status is {status}"
        raise SystemExit(f"{block.place}: {how}")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), has_gpu=sys.argv[2:] == ["gpu"])
