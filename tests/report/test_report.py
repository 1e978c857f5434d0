import base64
import csv
import html.parser
import io
import json
import re
import shutil
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from lessons import MONDAY, TUESDAY, files_of
from PIL import Image
from tiny import ROOT

from aspil_jax.report import charts, network_charts, tables
from aspil_jax.report.drawing import canvas, tick_whole_numbers
from aspil_jax.report.fairness import warnings_about
from aspil_jax.report.idle_parts import idle_parts
from aspil_jax.report.inspection import Inspection
from aspil_jax.report.runs import find_groups
from aspil_jax.report.summaries import by_class, summary
from aspil_jax.report.tables import Spread, Table
from aspil_jax.storage.workdir import Workdir

RUN_NAME = "=<script>a|b_ $x^$ 100%"


class Page(html.parser.HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def drawn_texts(self):
        drawings = (base64.b64decode(s.partition(",")[2]) for s in self.sources if s[0] != "#")
        return {text for svg in drawings for text in ElementTree.fromstring(svg).itertext()}


def rows_of(file):
    return list(csv.reader(io.StringIO(file.read_text(encoding="utf-8-sig"))))


@pytest.fixture
def variant(trained, tmp_path):
    """A copy of a run's config and results under runs/, with other values and no snapshot."""

    def write(name, fields=(), **results):
        source, folder = trained("replay")[0], tmp_path / "runs" / name
        config = json.loads((source / "config.json").read_text())
        for field, value in dict(fields).items():
            section, _, key = field.rpartition(".")
            (config[section] if section else config)[key] = value
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "results.json").write_text(json.dumps(trained("replay")[1] | results))
        return folder

    return write


def test_the_page_stands_alone_and_names_stay_text_in_every_file(taught, tmp_path, cli):
    workdir = shutil.copytree(taught("aspil"), tmp_path / RUN_NAME)
    before, out = files_of(workdir), tmp_path / "out"
    status, printed, errors = cli("report", workdir, f"--out={out}")
    results = json.loads((workdir / "results.json").read_text())
    assert (status, errors.count("warning")) == (0, len(idle_parts(results)))  # none about a name
    assert RUN_NAME in printed
    assert files_of(workdir) == before

    page, names = Page(out / "report.html"), {RUN_NAME, *MONDAY, *TUESDAY}
    assert not page.tags & {"script", "b", "link"}
    assert all(source.startswith(("#", "data:")) for source in page.sources)
    assert names <= set(page.texts)
    assert names <= page.drawn_texts()

    own = "01-script-a-b-x-100-"
    drawn = ["curves", "forgetting", "old-and-new", "cost"]
    drawn += [
        own + name for name in ("matrix", "confusion", "features", "gammas", "masks", "parts")
    ]
    for folder in ("figures", "pdf"):
        assert {file.stem for file in (out / folder).iterdir()} == set(drawn)
    assert (out / "pdf/curves.pdf").read_bytes().startswith(b"%PDF")
    assert all(np.ptp(Image.open(file).convert("L")) > 200 for file in out.glob("figures/*"))
    name, _, average, last, *_ = rows_of(out / "tables/summary.csv")[1]
    assert name == f"'{RUN_NAME}"
    assert [float(average), float(last)] == pytest.approx(
        [results["average_accuracy"], results["final_accuracy"]], abs=1e-4
    )
    assert "'=1+1" in [row[0] for row in rows_of(out / f"tables/{own}classes.csv")]


def test_the_figures_of_a_network_agree_with_its_results(trained):
    workdir, results = trained("aspil")
    for task, classes in ((2, 5), (None, 7)):
        inspection = Inspection(Workdir(workdir), task)
        confusion = inspection.confusion
        assert confusion.shape == (classes, classes)
        accuracy = 100 * confusion.trace() / confusion.sum()
        assert accuracy == pytest.approx(results["accuracy"][inspection.snapshot.task - 1])
    gammas, is_old = inspection.gammas()
    assert gammas[~is_old].max() == 0 < np.median(gammas[is_old])
    points, features = inspection.principal_components(), inspection.scored.features
    largest = np.linalg.eigvalsh(np.cov(features.T))[[-1, -2]]
    np.testing.assert_allclose(np.cov(points.T), np.diag(largest), atol=1e-4)


@pytest.mark.slow
def test_a_format_1_workdir_has_its_figures(tmp_path, cli):
    with zipfile.ZipFile(ROOT / "tests/fixtures/format1.zip") as archive:
        archive.extractall(tmp_path)
    status, _, errors = cli("report", tmp_path / "workdir", f"--out={tmp_path / 'out'}")
    assert (status, "warning" in errors) == (0, False)
    assert (tmp_path / "out/figures/01-workdir-confusion.png").is_file()


def test_seeds_become_a_mean_and_a_band(variant, tmp_path):
    for seed, accuracy in enumerate((60, 70, 80)):
        curve = {"average_accuracy": accuracy, "accuracy": [90, accuracy, 50]}
        variant(f"replay/seed-{seed}", {"seed": seed, "data.dir": f"/copy{seed}"}, **curve)
    variant("faster", {"seed": 3, "replay.rate": 0.5}, average_accuracy=55, accuracy=[91, 55, 50])
    groups = find_groups([tmp_path / "runs", tmp_path / "runs/faster"])
    assert [row[:3] for row in summary(groups).rows] == [
        ["faster", 1, Spread(55)],
        ["replay", 3, Spread(70, 10)],
    ]
    assert warnings_about(groups) == []
    (axes,) = charts._lines(groups, {"": lambda results: results["accuracy"]}).axes
    (band,) = axes.collections
    corners = {tuple(corner) for corner in band.get_paths()[0].vertices}
    assert corners == {(2, 90), (5, 60), (5, 80), (7, 50)}


@pytest.mark.parametrize("classes", [2, 15, 20])
def test_an_axis_of_classes_has_whole_numbers(classes):
    confusion, curve = canvas(8, 4).subplots(1, 2)
    network_charts.draw_confusion(confusion, np.eye(classes), [classes])
    curve.plot([classes], [90])  # a run of one task
    tick_whole_numbers(curve.xaxis)
    for axis in (confusion.xaxis, confusion.yaxis, curve.xaxis):
        assert {tick % 1 for tick in axis.get_ticklocs()} == {0}


@pytest.mark.parametrize(
    ("folders", "name"),
    [
        (["mine/seed-0"], "mine"),
        (["run-7"], "run-7"),
        (["mine-seed1", "mine-seed10"], "mine"),
        (["resnet18_1", "resnet18_12"], "resnet18"),
        (["mine_first", "mine_fixed"], "mine"),
        (["monday", "march"], "replay"),
    ],
)
def test_seeds_are_named_for_the_whole_words_that_their_folders_share(variant, folders, name):
    (group,) = find_groups([variant(folder, {"seed": n}) for n, folder in enumerate(folders)])
    assert group.name == name


@pytest.mark.parametrize(
    ("fields", "results", "warning"),
    [
        (
            {"data.train_per_class": 9},
            {},
            "differ in data: data.train_per_class is 60 in a; 9 in b",
        ),
        ({"data.order_seed": 1}, {"class_names": list("xyzuvwt")}, "differ in class order"),
        ({"memory.size": 9}, {}, "differ in memory"),
        ({"memory.per_class": 9}, {}, "differ in memory: memory.per_class is 0 in a; 9 in b"),
        ({"train.weight_decay": 0.1}, {}, "train.weight_decay is 0.0005 in a; 0.1 in b"),
        ({"method": "wa"}, {}, "weight decay after the first task is 0.0005 in a; 0.0002 in b"),
        ({"train.momentum": 0.5}, {}, "the momentum is 0.9 in a; 0.5 in b"),
        ({"method": "aspil", "aspil.momentum": 0.0}, {}, "the momentum is 0.9 in a; 0.0 in b"),
        ({"method": "der"}, {"parameters": [1, 2, 3_000_000]}, "differ in size: .*3,000,000 in b"),
        ({"replay.head": "l2"}, {"accuracy": [70, 60, 50]}, "after the first task: "),
        ({"data.augment": "none"}, {}, "differ in augmentation"),
        ({"model.width": 16}, {}, "differ in backbone"),
        ({"train.epochs": 5}, {}, "differ in training budget"),
        ({"train.optimiser": "sgd"}, {}, "differ in training recipe"),
        ({"data.task_sizes": [2, 3, 2, 2]}, {}, "b has finished only 3 of its 4 tasks"),
    ],
)
def test_unequal_conditions_are_named(variant, fields, results, warning):
    groups = find_groups([variant("a"), variant("b", {"seed": 1, **fields}, **results)])
    assert re.search(warning, warnings_about(groups)[0])


def test_a_total_that_no_run_reads_is_no_difference(variant):
    runs = [variant(str(size), {"memory.per_class": 5, "memory.size": size}) for size in (1, 2)]
    assert warnings_about(find_groups(runs)) == []


def test_a_method_with_no_memory_does_not_differ_in_memory(variant):
    others = {"method": "finetune", "memory.size": 0}
    assert warnings_about(find_groups([variant("a"), variant("b", others)])) == []


def test_a_report_replaces_only_its_own_files(variant, tmp_path, cli):
    runs, out = [variant("a"), variant("b", {"memory.size": 9})], tmp_path / "out"
    assert "differ in memory" in cli("report", *runs, f"--out={out}")[2]
    assert any("differ in memory" in text for text in Page(out / "report.html").texts)
    (out / "figures/mine.png").write_text("mine")
    assert cli("report", runs[0], f"--out={out}")[0] == 0
    assert not list(out.glob("*/02-*"))
    assert (out / "figures/mine.png").read_text() == "mine"

    (tmp_path / "report.html").write_text("mine")
    status, _, errors = cli("report", runs[0], f"--out={tmp_path}")
    assert (status, "would be overwritten" in errors) == (2, True)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_bad_input_to_report_names_its_cause(variant, tmp_path, cli):
    good, cut, out = variant("good"), variant("cut"), tmp_path / "out"
    (cut / "results.json").write_text('{"accuracy": [1')
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([], "Give the runs"),
        ([tmp_path / "none"], "is not a folder"),
        ([tmp_path / "empty"], "holds no run"),
        ([cut], "as a run's results"),
        ([good, "--task=4"], "from 1 to 3"),
        ([good, f"--out={good / 'config.json'}"], "is a file"),
    ]:
        status, _, errors = cli("report", f"--out={out}", *arguments)
        assert (status, cause in errors) == (2, True), errors
    assert not out.exists()


def test_each_form_of_a_table_escapes_in_its_own_way():
    rows = [["[a]|*b*\n<i>&c_d 5%", Spread(1.234, 0.5)], ["@x \\ {y}", Spread(-2.0)]]
    table = Table("name", "title", ["Run", "Last"], rows)
    assert tables.as_markdown(table).splitlines()[1:] == [
        "| --- | ---: |",
        r"| \[a\]\|\*b\*\\n\<i\>\&c_d 5% | 1.23 ± 0.50 |",
        r"| \@x \\ {y} | -2.00 |",
    ]
    assert tables.as_latex(table).splitlines()[4:6] == [
        r"{[}a{]}\textbar{}{*}b{*}\textbackslash{}n\textless{}i\textgreater{}\&c\_d 5\%"
        r" & 1.23 $\pm$ 0.50 \\",
        r"@x \textbackslash{} \{y\} & -2.00 \\",
    ]
    assert tables.as_csv(table).splitlines()[::2] == [
        "Run,Last,Last deviation",
        r"'@x \ {y},-2.0,",
    ]
    assert not re.search("<i>|&c", tables.as_html(table))


def test_each_class_has_its_accuracy_and_its_commonest_mistake():
    confusion = np.array([[6, 1, 3], [0, 5, 0], [0, 0, 0]])
    assert by_class(confusion, "abc").rows == [
        ["a", 10, Spread(60), "c"],
        ["b", 5, Spread(100), ""],
        ["c", 0, None, ""],
    ]
