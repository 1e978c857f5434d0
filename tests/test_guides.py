"""Runs the commands and the Python of the two guides, in their order and at toy size."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from lessons import ON_FEATURES, write_folder
from PIL import Image
from tiny import FLAGS, ROOT, tiny_config
from tiny_mobilenet import write_default_encoder

import aspil_jax
from aspil_jax.config.fields import METHOD_SECTIONS
from aspil_jax.methods import METHODS
from aspil_jax.models.encoders import DEFAULT_ENCODER

WEEKS = {  # digits, under the guide's names
    "photos": {"apple": 0, "bowl": 1, "chiar": 2},
    "week2": {"lamp": 3},
    "week3": {"mouse": 4, "squirrel": 5, "plain": 6},
    "week4": {"dolphin": 7, "train": 8},
}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    """Returns the arguments of each `aspil` command on the page."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    assert all(line.startswith("aspil ") for line in lines)
    return [shlex.split(line, comments=True)[1:] for line in lines]


def assert_shows(page, printed):
    """Checks each line of output on the page against `printed`, figures and spacing aside."""

    def form(line):
        return re.sub(r"-?\d[\d.,]*", "0", line).split()

    forms = [form(line) for line in printed.splitlines()]
    for line in "".join(blocks(page, "text")).splitlines():
        assert line == "..." or form(line) in forms, line


@pytest.fixture
def succeed(cli, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its error output and its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, output, errors = cli(*arguments)
        assert status == 0, errors
        return f"{errors}\n{output}"

    return run


@pytest.mark.usefixtures("two_calls")  # whose compiled functions it shares
def test_the_guide_to_your_own_images(succeed, capsys):
    for week, digits in WEEKS.items():
        write_folder(Path(week), {name: (digit, range(20)) for name, digit in digits.items()})
    Path("week4/apple").mkdir()
    for name in WEEKS["week4"]:
        for file in sorted(Path("week4", name).iterdir())[:2]:
            file.rename(f"week4/apple/{name}-{file.name}")
    shutil.copy("photos/chiar/40.png", "photo.png")
    Image.new("RGB", (8, 8), "red").save("other.png")
    write_default_encoder(Path(DEFAULT_ENCODER))

    printed = ""
    for line in "".join(blocks("own-data.md", "sh")).splitlines():
        if line.startswith("aspil "):
            small = [f"--config.{name}={value}" for name, value in ON_FEATURES.items()]
            printed += succeed(*shlex.split(line)[1:], *(small if " learn " in line else ()))
        else:
            subprocess.run(line, shell=True, check=True)
    assert_shows("own-data.md", printed)

    for example in blocks("own-data.md", "python"):
        exec(example, names := {})
    assert capsys.readouterr().out == "['chair']\n"
    assert " ".join(names["model"].class_names) == "apple bowl chair lamp rodent dolphin train"
    assert (names["probabilities"].shape, names["scores"]["accuracy"]) == ((1, 7), 100)


@pytest.mark.slow
@pytest.mark.xdist_group("trained")
@mock.patch.dict(METHODS)  # so that the plugin's method and fields are removed afterwards
@mock.patch.dict(METHOD_SECTIONS)
def test_the_guide_to_experiments(succeed, monkeypatch):
    plugin, from_python = blocks("experiments.md", "python")
    Path("mine.py").write_text(plugin)

    printed = ""
    for command in commands("experiments.md"):
        printed += succeed(*command, *(FLAGS if "--config=quickstart.py" in command else ()))
    assert_shows("experiments.md", printed)
    results = {
        method: json.loads(Path("runs", method, "results.json").read_text())
        for method in ("aspil", "matching")
    }
    for method, result in results.items():
        assert result["method"] == method
        assert result["final_accuracy"] > 50  # total forgetting scores 29
        assert result["old_accuracy"][-1] > 45  # and 0 here
    assert "matching" in Path("report/report.html").read_text(encoding="utf-8")

    monkeypatch.setattr(aspil_jax, "load_config", {"quickstart.py": tiny_config()}.get)
    exec(from_python, names := {})
    assert names["results"] == results["aspil"]
    assert names["first"].class_names == results["aspil"]["class_names"][:2]


def test_every_link_in_the_manual_has_its_file_and_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.is_file(), f"{page.name}: {link}"
            content = target.read_text(encoding="utf-8") if anchor else ""
            headings = re.findall(r"^#+ (.*)", content, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {link}"
