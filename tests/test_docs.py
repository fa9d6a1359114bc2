"""The Python in the manual runs, and so do the examples."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scope.csv").write_text("t,CH1\n0,0.5\n1,0.7\n")
    names = {}
    exec("\n".join(["import rcsim", *re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]), names)
    assert {"model", "frame"} & set(names)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(script))["error"] < 0.05
