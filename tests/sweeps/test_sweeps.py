import json
from unittest import mock

import numpy as np
import pytest
import scipy.stats
from lessons import files_of
from tiny import QUICKSTART, ROOT

from aspil_jax.cli import sweep as sweep_command
from aspil_jax.config.fields import METHOD_SECTIONS
from aspil_jax.config.values import differences, flatten
from aspil_jax.errors import TrainingDivergedError
from aspil_jax.methods import METHODS, declare_method
from aspil_jax.report import compose
from aspil_jax.report.drawing import Picture
from aspil_jax.report.folder import ReportFolder
from aspil_jax.report.paper_figures import figure_11, figure_14
from aspil_jax.report.runs import Group, find_groups
from aspil_jax.report.summaries import summary
from aspil_jax.report.tables import as_latex, as_markdown
from aspil_jax.sweeps import catalogue, run
from aspil_jax.sweeps.catalogue import all_sweeps
from aspil_jax.sweeps.protocols import SIZES
from aspil_jax.sweeps.repeats import Repeats

TINY = {
    "data.name": "digits",
    "data.task_sizes": "2,2",
    "data.train_per_class": "30",
    "memory.size": "20",
    "model.backbone": "two_layers",
    "model.width": "8",
    "train.batch_size": "16",
    "train.epochs": "4",
}


def jobs_of(name, root, size="full"):
    return run.plan_jobs(all_sweeps()[name], size, Repeats([0]), {}, root)


@pytest.fixture
def sweep(cli, tmp_path):
    def command(name, *arguments, **changes):
        flags = [f"--config.{field}={value}" for field, value in (TINY | changes).items()]
        return cli("sweep", name, "--protocol=reduced", f"--workdir={tmp_path}", *flags, *arguments)

    return command


def row_of(table, name):
    return next(line.split()[1:] for line in table.splitlines() if line.split()[0] == name)


@pytest.mark.parametrize("size", SIZES)
def test_rows_differ_and_sweeps_share_a_folder_only_for_the_same_run(size, tmp_path):
    configs, manual = {}, (ROOT / "docs/sweeps.md").read_text(encoding="utf-8")
    for name in all_sweeps():
        assert f"`{name}`" in manual
        jobs = jobs_of(name, tmp_path, size)
        assert len({job.workdir for job in jobs}) == len({job.row for job in jobs}) == len(jobs)
        for job in jobs:
            assert configs.setdefault(job.workdir, flatten(job.config)) == flatten(job.config)
    whole = [jobs_of(name, tmp_path, size)[0].workdir for name in ("table1", "table8")]
    assert whole == [tmp_path / "cifar100/aspil/seed-0"] * 2
    assert [job.row for job in jobs_of("table1", tmp_path, size)] == [
        name for name in METHODS if name not in ("simplecil", "ranpac")
    ]


def test_table_8_leaves_out_what_its_rows_name_and_keeps_the_budget(tmp_path):
    jobs = jobs_of("table8", tmp_path)
    assert len(jobs) == 11
    for job in jobs:
        method = declare_method(job.config)
        stages = {stage.name: stage for stage in method.later_tasks}
        assert {
            "isolation": "isolate" in stages,
            "slm": method.architecture.slm,
            "gbf": method.architecture.gbf or bool(stages["integrate"].companion),
            "margin": any(term.name == "margin" for s in stages.values() for term in s.terms),
        } == {part: f"no-{part}" not in job.row for part in ("isolation", "slm", "gbf", "margin")}
        assert sum(s.epochs for s in stages.values() if s.name != "fine-tune") == 200


@pytest.mark.slow
def test_a_sweep_resumes_and_prints_our_figures_beside_the_papers(sweep, tmp_path):
    arguments = "table1", "--only=er", "--seeds=0,1"
    status, table, _ = sweep(*arguments, "--time_limit=0")
    assert (status, row_of(table, "er")) == (3, ["not", "run", "48.66", "31.78"])
    assert list(tmp_path.glob("reduced/cifar100/er/seed-0/checkpoints/rolling/*"))

    status, table, _ = sweep(*arguments)
    files = sorted(tmp_path.glob("reduced/cifar100/er/seed-*/results.json"))
    one, two = (json.loads(file.read_text())["average_accuracy"] for file in files)
    mean, deviation = f"{(one + two) / 2:.2f}", f"{abs(one - two) / 2**0.5:.2f}"
    assert (status, row_of(table, "er")[:4]) == (0, ["2", mean, "±", deviation])
    assert len(table.splitlines()) == 3  # the title, the header and the row that was asked for
    assert mean in (tmp_path / "reduced/reports/table1/tables/paper.tex").read_text()

    before = files_of(tmp_path / "reduced/cifar100")
    status, _, errors = sweep(*arguments, **{"memory.size": "30"})
    assert (status, "memory.size" in errors) == (2, True)
    assert files_of(tmp_path / "reduced/cifar100") == before


@pytest.mark.slow
def test_a_table_repeats_over_class_orders_and_pairs_its_rows(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_command, "write_report", mock.Mock())
    status, table, errors = sweep("table7", "--orders=1993,1", "--against=aspil")
    assert status == 0, errors
    whole, without = (
        [
            json.loads((tmp_path / f"reduced/cifar100/{name}/seed-0/results.json").read_text())
            for name in (f"aspil{change}", f"aspil+data.order_seed=1{change}")
        ]
        for change in ("", "+aspil.margin_weight=0.0")
    )
    assert whole[0]["class_names"] == without[0]["class_names"] != whole[1]["class_names"]
    lasts = ([run["final_accuracy"] for run in runs] for runs in (without, whole))
    gap = np.subtract(*lasts).mean()
    assert (row_of(table, "no-margin")[0], row_of(table, "no-margin")[-3]) == ("2", f"{gap:.2f}")
    assert "data.order_seed=1993,1" in table
    group = sweep_command.write_report.call_args.args[0][0]
    assert group.name_of(group.runs[1]) == "seed 0 with order 1"
    assert row_of(table, "Run")[0] == summary([group]).header[1] == "Repeats"
    assert summary([Group("one order", group.runs[:1])]).header[1] == "Seeds"


@pytest.mark.slow
def test_a_row_that_is_left_out_does_not_stop_the_others(sweep):
    assert sweep("table1", "--only=er", "--time_limit=0")[0] == 3
    wider = {"model.width": "16"}
    status, _, errors = sweep("table1", "--only=lwf", "--time_limit=0", **wider)
    assert (status, "Running lwf" in errors) == (3, True), errors
    status, _, errors = sweep("table1", "--only=lwf,er", **wider)
    assert (status, "model.width: 8 in the workdir" in errors) == (2, True), errors


def test_parts_of_a_sweep_that_began_together_replace_each_others_report(tmp_path):
    first, second = ReportFolder(tmp_path), ReportFolder(tmp_path)
    first.replace_with({"report.html": b"first", "tables/first.md": b""})
    second.replace_with({"report.html": b"second"})
    assert (tmp_path / "report.html").read_bytes() == b"second"
    assert not (tmp_path / "tables/first.md").exists()


def test_rows_of_different_protocols_are_not_paired(cli, tmp_path, monkeypatch):
    def finished(job):
        results = dict.fromkeys(("forgetting", "average_accuracy", "final_accuracy"), len(job.row))
        return mock.Mock(seed=0, settings={"data.order_seed": 1993}, results=results)

    monkeypatch.setattr(run.Job, "finished_run", finished)
    monkeypatch.setattr(sweep_command, "write_report", mock.Mock())
    rows = "--only=er,lwf,lwf-6-tasks"
    _, table, _ = cli("sweep", "table3", rows, "--against=er", f"--workdir={tmp_path}")
    assert row_of(table, "lwf")[4:] == ["41.72", "1.00", "1.00"]
    assert row_of(table, "lwf-6-tasks")[4:] == ["36.04"]


@pytest.mark.slow
def test_table_4_scores_the_old_classes_after_isolation(sweep, tmp_path, monkeypatch):
    rows = catalogue._joint_and_isolated("resnet10", 1, 2)
    for row in rows:
        del row.changes["model.backbone"]
    monkeypatch.setitem(catalogue._ABLATIONS, "table4", all_sweeps()["table4"]._replace(rows=rows))
    status, table, errors = sweep("table4", **{"train.epochs": "16"})
    # A mask may close nothing in so few steps. Nothing else deserves a warning.
    warned = [
        line for line in errors.splitlines() if "warning" in line and "SLM is idle" not in line
    ]
    assert (status, warned) == (0, [])
    (file,) = tmp_path.glob("reduced/cifar100/aspil*/seed-0/results.json")
    results = json.loads(file.read_text())
    old, new = results["accuracy_matrix"][-1]
    assert set(results["seconds"][-1]) == {"isolate", "probe", "evaluate"}
    assert results["revived_kept"] == [None, None]  # no ranking follows the revival
    assert old > 90 > new  # the head was fitted to the old classes alone
    assert row_of(table, "resnet10-isolated") == ["1", f"{old:.2f}", "2.00"]


@pytest.mark.parametrize(
    ("size", "overrides", "caveat"),
    [
        ("full", {"data.dir": "here"}, ""),
        ("full", {"train.epochs": "2"}, "full size, with 1 setting changed."),
        ("small", {}, "small size."),
    ],
)
def test_latex_and_markdown_say_when_the_protocol_is_not_the_papers(size, overrides, caveat):
    table = run.beside_the_paper(all_sweeps()["table8"], size, overrides, [], [])
    for text in (as_latex(table), as_markdown(table)):
        assert (f"Not the paper's protocol: {caveat}" in text) == bool(caveat)


def test_figures_11_and_14_have_the_papers_protocols(tmp_path):
    for name, field, sizes, epochs in (
        ("figure11", "aspil.isolation", (10,) * 5, 200),
        ("figure14", "aspil.margin_weight", (20,) * 5, 100),
    ):
        without, whole = (job.config for job in jobs_of(name, tmp_path))
        assert list(differences(without, whole, "", "")) == [field]
        assert (whole.data.name, whole.data.task_sizes) == ("mini_imagenet", sizes)
        assert (whole.train.epochs, whole.memory.size) == (epochs, 2000)


@pytest.mark.slow
def test_figures_11_and_14_are_drawn_from_their_runs(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(compose, "pictures_of", lambda _: [])
    status, _, errors = sweep("figure14", "--only=no-margin", **{"model.gbf": "false"})
    report = tmp_path / "reduced/reports/figure14"
    assert (status, "Running aspil with two_layers on digits" in errors) == (0, True)
    assert (report / "figures/figure14.png").is_file()
    assert {"Not the paper's" in file.read_text() for file in report.glob("tables/*.tex")} == {True}

    (group,) = find_groups([tmp_path / "reduced/mini_imagenet_5"])
    (events,) = group.first.folder.path.glob("tensorboard/*")
    events.with_suffix(".killed").write_bytes(events.read_bytes()[:-9])
    monkeypatch.setattr(Picture, "of", lambda figure, *_: figure)
    ((line,),) = (axes.lines for axes in figure_14([group])[0].axes)
    assert len(line.get_ydata()) == 3  # of 4 epochs, isolation takes one
    assert line.get_label().endswith(f": {group.first.results['final_accuracy']:.1f}%")
    counts = group.first.folder.snapshot().confusion
    drawn = figure_11([group])[0].axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn, 100 * counts / counts.sum(1, keepdims=True))


def test_a_run_that_diverges_does_not_stop_the_others(sweep, monkeypatch):
    def diverge(config, *_, **__):
        began.append(config.aspil.fusion)
        raise TrainingDivergedError("not finite")

    began = []
    monkeypatch.setattr(run, "run_experiment", diverge)
    status, table, errors = sweep("figureA1")
    assert (status, began) == (1, ["linear", "sine", "cosine", "quadratic", "none"])
    assert "sine with seed 0" in errors
    assert row_of(table, "sine") == ["diverged"]
    assert "reduced protocol with data.name=digits" in table


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table12"], "table11"),
        (["table8", "--seeds=1,01"], "different whole numbers"),
        (["table8", "--only=slm"], "no-slm"),
        (["table8", "--config.model.slm=false"], "sets model.slm itself"),
        (["table8", "--config.method=er"], "sets method itself"),
        (["table8", "--config.seed=3"], "--seeds"),
        (["table8", "--orders=1,2", "--config.data.order_seed=3"], "--orders"),
        (["table8", "--orders=1,2", "--config.data.class_order=1,0,2,3"], "Leave out --orders"),
        (["table8", "--only=no-slm", "--against=aspil"], "--against"),
        (["table8", "--methods=er"], "cannot go with"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(sweep, tmp_path, arguments, cause):
    status, _, errors = sweep(*arguments)
    assert (status, cause in errors) == (2, True), errors
    assert not list(tmp_path.iterdir())


PLUGIN = """
from aspil_jax import extend
from weights import weight

terms = [extend.CrossEntropy(weight())]
extend.add_method("mine", lambda config: extend.one_stage(config, terms=terms))
"""


@pytest.mark.slow
@mock.patch.dict(METHODS)
@mock.patch.dict(METHOD_SECTIONS)
def test_any_config_is_swept_in_pairs_and_a_changed_plugin_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sweep_command, "write_report", mock.Mock())
    (tmp_path / "weights.py").write_text("def weight(): return 0.01")
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    command = ["sweep", f"--config={QUICKSTART}", "--methods=mine,replay", "--against=replay"]
    command += ["--orders=1,2", f"--plugin={plugin}", f"--workdir={tmp_path}"]
    command += [f"--config.{field}={value}" for field, value in TINY.items()]
    status, table, errors = cli(*command)
    assert status == 0, errors
    mine, replay = (
        np.array(
            [
                json.loads(f.read_text())["accuracy"]
                for f in sorted(tmp_path.glob(f"*/{name}/*/*/results.json"))
            ]
        )
        for name in ("mine", "replay")
    )
    assert mine[:, 0].tolist() == replay[:, 0].tolist()  # the same head and rate
    low, high = scipy.stats.ttest_rel(mine[:, 1], replay[:, 1]).confidence_interval()
    expected = [f"{(low + high) / 2:.2f}", f"[{low:.2f},", f"{high:.2f}]"]
    assert (row_of(table, "mine")[0], row_of(table, "mine")[-3:]) == ("2", expected)

    plugin.write_text(plugin.read_text() + "# a comment changes nothing")
    assert cli(*command)[:2] == (0, table)
    assert (
        "replay.rate"
        in cli(*command, "--methods=mine", "--against=mine", "--config.replay.rate=1")[2]
    )
    (tmp_path / "weights.py").write_text("def weight(): return 1")
    status, _, errors = cli(*command)
    assert (status, "code for method=mine has changed" in errors) == (2, True)
