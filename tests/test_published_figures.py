"""Checks the manual's figures against the files in results/."""

import json
import re
import statistics

import numpy as np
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
