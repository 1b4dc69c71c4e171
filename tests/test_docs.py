"""The demo, and the examples in the docs and in `--help`."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import sixdof_data
from sixdof_data.cli import main
from support.bad_days import run
from support.lumpy_sessions import write_head

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
on_the_demo = pytest.mark.xdist_group("demo")
SMALLER = {
    "predict": "--allow-learnt",
    "simulate": "--minutes 0.02",
    "train": "--epochs 1 --seconds 1",
    "experiments": "--epochs 1 --seeds 1 --row B",
    "listen": "--seconds 0.1",
}
OTHER_NAMES = {
    "dcase": ["STARSS23"],
    "6dof": ["6DoFSELDDataset"],
    "raw/s01/clips": ["my-clips"],
    "out/labels": ["metadata", "metadata_dev", "seed0", "seed1", "seed2"],
    "gear/mics.wav": ["mics.wav"],
    "gear/motive.csv": ["motive.csv"],
    "gear/labels.txt": ["labels.txt", "credits.md"],
    "gear/survey.csv": ["points.csv"],
}
WRITES_ANEW = {"init": "rig.toml", "predict": "predicted", "import 6dof": "out"}
TESTED_ELSEWHERE = r"^(demo|devices|record)|^listen(?!.*--take)|--scheduler|raw/talk"  # only parsed


def commands(group=main):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def examples(text):
    return re.findall(
        r"(?:^ *|&& )(?:sixdof|torchrun.* -m sixdof_data) ((?:\\\n|[^#&\n])+)", text, re.MULTILINE
    )


TEXTS = [
    block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]
TEXTS += [command.help for command in commands()]
EXAMPLES = sorted({" ".join(one.replace("\\\n", "").split()) for text in TEXTS for one in examples(text)})


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(main, ["demo", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder


@on_the_demo
def test_the_demo(demo):
    index = sixdof_data.load(demo / "out", scheme="take").index
    assert len(index.groupby(["subset", "split"])) == 9
    assert (demo / "overview.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_leaves_other_data_alone(tmp_path, sixdof):
    (tmp_path / "raw").mkdir()
    assert "name a new folder" in sixdof("demo", ".", status=1).stderr


@on_the_demo
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_python_examples_run(demo, page, monkeypatch):
    monkeypatch.chdir(demo)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert len(names) > 1


@pytest.mark.xdist_group("workshop")
@pytest.mark.parametrize("example", EXAMPLES)
def test_command_examples_run(workshop, example, monkeypatch):
    workshop.reset()
    for name, others in OTHER_NAMES.items():
        for other in others:
            (workshop.folder / other).symlink_to(name)
    for start, name in WRITES_ANEW.items():
        if example.startswith(start):
            (workshop.folder / name).rename(workshop.folder / "earlier")
    if re.search(TESTED_ELSEWHERE, example):
        name, *words = example.split()
        command = main.commands[name]
        command = command.commands[words[0]] if isinstance(command, click.Group) else command
        monkeypatch.setattr(command, "callback", lambda **_: None)
    if "my-glasses.sofa" in example:
        write_head(workshop.folder / "my-glasses.sofa", seed=0, rows=slice(None, None, 6))
    result = run(f"{example} {SMALLER.get(example.split()[0], '')}", workshop.folder)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("command", list(commands()), ids=lambda command: command.name)
def test_help_has_an_example_and_explains_each_option(command):
    assert examples(command.help)
    assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_help_imports_nothing_heavy():
    code = "import sys, sixdof_data.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "rich"} & set(modules.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
