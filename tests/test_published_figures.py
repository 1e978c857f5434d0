"""Checks the manual's figures against the files in results/."""

import json
import re
import statistics

import numpy as np
import pytest
from tiny import ROOT

from aspil_jax.config.values import resolve

PAGES = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
LINK = re.compile(r"\[([\d. /]+)\]\(\.\./results/(.+?)\)")


def read(name):
    return json.loads((ROOT / "results" / name).read_bytes())


def test_every_linked_figure_is_that_of_its_result_file():
    """A lone figure is the first task's accuracy at the run's end."""
    linked = LINK.findall(PAGES)
    files = {file.name for file in ROOT.glob("results/*.json")}
    runs = {name for name in files if not re.search(r"^benchmark\.|\.config\.", name)}
    assert {name for _, name in linked} == runs != set()
    for figure, name in linked:
        results = read(name)
        resolve(read(re.sub(r"(\.partial)?\.json$", ".config.json", name)))
        both = f"{results['average_accuracy']:.2f} / {results['final_accuracy']:.2f}"
        assert figure == (both if "/" in figure else f"{results['accuracy_matrix'][-1][0]:.1f}")


def test_the_ablations_means_and_gains_come_from_its_result_files():
    rows = [line for line in PAGES.splitlines() if "results/reduced-table8" in line]
    runs = [[read(name) for _, name in LINK.findall(row)] for row in rows]
    scores = np.array([[(r["average_accuracy"], r["final_accuracy"]) for r in of] for of in runs])
    assert scores.shape == (5, 3, 2)  # rows, class orders, average and last

    def spread(values):
        pairs = zip(values.mean(0), values.std(0, ddof=1), strict=True)
        return " / ".join(f"{mean:.1f} ± {deviation:.1f}" for mean, deviation in pairs)

    for row, own in zip(rows, scores, strict=True):
        assert spread(own) in row
    for row, own in zip(rows[1:], scores[1:], strict=True):
        assert spread(scores[0] - own) in row


def test_the_gpu_table_has_the_benchmarks_medians():
    steps = read("benchmark.NVIDIA-H100-80GB-HBM3.json")["rounds"]["steps"]
    assert len(steps) > 1
    for name, rounds in steps.items():
        ms, gb = (statistics.median(r[""][key] for r in rounds) for key in ("step_ms", "device_gb"))
        assert re.search(rf"(?i)\| {name} \| \w+ \| {ms:.2f} \| {gb:.2f} \|", PAGES)


def test_a_figure_beside_a_link_is_that_runs_forgetting():
    beside = re.findall(r"\[[\d.]+ / [\d.]+\]\(\.\./results/([^)]+)\) \| ([\d.]+) \|", PAGES)
    assert len(beside) > 20
    assert [f"{read(name)['forgetting']:.1f}" for name, _ in beside] == [f for _, f in beside]


def mean_of(runs, *keys):
    """Returns the means over the result files whose names start with `runs`."""
    files = [file for file in ROOT.glob(f"results/{runs}.*json") if ".config." not in file.name]
    return np.mean([[read(file.name)[key] for key in keys] for file in files], 0)


def ours(claim):
    (row,) = (line for line in PAGES.splitlines() if re.match(rf"\| [^|]+\| {claim}", line))
    return [float(n) for n in re.findall(r"-?\d+\.\d", row.split("|")[3].replace("\u2212", "-"))]


@pytest.mark.parametrize(
    ("claim", "run", "other"),
    [
        ("On CIFAR-100, ASPIL leads", "reduced-icarl", "reduced-aspil"),
        ("On miniImageNet, it leads", "small-mini_imagenet-aspil", "small-mini_imagenet-icarl"),
        ("GBF adds", "reduced-table8-aspil-*", "reduced-table8-no-gbf-*"),
        ("The margin loss adds", "reduced-table8-aspil-*", "reduced-table8-no-margin-*"),
        ("SLM adds 3.56", "reduced-table8-aspil-*", "reduced-table8-no-slm-*"),
        ("Isolation adds", "reduced-table8-aspil-*", "reduced-table8-no-isolation-*"),
        ("With GBF, ResNet-50", "reduced-width16-resnet50", "reduced-width16-resnet18"),
    ],
)
def test_a_lead_beside_the_papers_claim_is_that_of_two_runs(claim, run, other):
    keys = "average_accuracy", "final_accuracy"
    assert ours(claim) == pytest.approx(mean_of(run, *keys) - mean_of(other, *keys), abs=0.051)


def test_the_ranges_beside_the_papers_claims_are_those_of_the_runs():
    def averages(*runs):
        return np.concatenate([mean_of(f"reduced-{run}", "average_accuracy") for run in runs])

    fixed = averages("table9-old-20", "table9-old-40", "table9-old-60", "aspil")
    growing = averages("table10-old-40-to-60", "table10-old-50-to-70")
    backbones = averages("width16-resnet18", "width16-resnet50", "width16-vgg16")
    assert ours("From 20% to 80%") == pytest.approx([np.ptp(fixed), np.ptp(fixed[1:])], abs=0.051)
    assert ours("Growing ratios") == pytest.approx([np.ptp(growing)], abs=0.051)
    assert ours("Beside ResNet-18") == pytest.approx(backbones[1:] - backbones[0], abs=0.051)
