"""The manual's Python code and LAMMPS input run as they stand, and its links lead somewhere."""

import re

import pytest
from structures import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, lmp, monkeypatch):
    text = page.read_text()
    (lmp.folder / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(lmp.folder)
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, {})
        elif code.startswith("units"):
            lmp.run(code)
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(\S*?)\)", text)
    ):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower(), anchor
