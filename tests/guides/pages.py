"""Runs the code blocks of a page under docs/."""

import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

DOCS = Path(__file__).parents[2] / "docs"
DEFAULT_URL = "http://127.0.0.1:8000"


class Guide:
    """The page, with `url` in place of a new service's address, and any other `replacements`."""

    def __init__(self, name, url=DEFAULT_URL, replacements=None):
        self.path = DOCS / name
        text = self.path.read_text(encoding="utf-8")
        for old, new in {DEFAULT_URL: url, **(replacements or {})}.items():
            text = text.replace(old, new)
        self._tokens = MarkdownIt().parse(text)

    def blocks(self, language):
        found = [each for each in self._tokens if each.type == "fence" and each.info == language]
        assert found, f"{self.path.name} has no {language} block"
        return found

    def code(self, language):
        """All the blocks in one, each at its own line of the page, for the sake of tracebacks."""
        code = ""
        for block in self.blocks(language):
            code += "\n" * (block.map[0] + 1 - code.count("\n")) + block.content
        return code

    def run_python(self):
        """Returns the names that it defined."""
        names = {}
        exec(compile(self.code("python"), self.path, "exec"), names)
        return names

    def run_shell(self):
        """Returns what it printed."""
        return subprocess.check_output(["bash", "-ec", self.code("sh")], text=True)
