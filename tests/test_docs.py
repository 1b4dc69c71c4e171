"""The demo, and the docs' Python examples on what it makes."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import sixdof_data
from sixdof_data.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(main, ["demo", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder


def test_the_demo(demo):
    index = sixdof_data.load(demo / "out", scheme="take").index
    assert len(index.groupby(["subset", "split"])) == 9
    assert (demo / "overview.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_leaves_other_data_alone(tmp_path, sixdof):
    (tmp_path / "raw").mkdir()
    assert "name a new folder" in sixdof("demo", ".", status=1).stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_python_examples_run(demo, page, monkeypatch):
    monkeypatch.chdir(demo)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
