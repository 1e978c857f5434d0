"""Every sweep: its runs, and the figures that the paper prints for them (Yao et al., 2023).

The paper gives no sizes for CIFAR-100 in 6 tasks, so we use Table 2's. In Table 4, a `joint` row
learns the first task alone, and an `isolated` row goes on to the second task's isolation and refits
the head on the old exemplars; both are scored on the first task's classes. Table 5's first row and
Table 8's `no-slm-no-gbf` are one run, for which the paper prints 67.20 and 69.04. Our copy lacks
the values of figures 16(c) and A1, so the ratios in `figure16c` are ours. The old and new class
columns are means over the tasks after the first. A row that names a backbone keeps the protocol's
width and stem.
"""

from collections.abc import Mapping
from typing import NamedTuple

from aspil_jax.config.fields import needs_encoder
from aspil_jax.methods import METHODS
from aspil_jax.report.paper_figures import Draw, figure_11, figure_14
from aspil_jax.sweeps.protocols import CIFAR, CIFAR_6, CUB, MINI, MINI_5, MINI_6, Protocol
from aspil_jax.training.schedules import FUSIONS

Figures = tuple[float, ...]  # the paper's, for a sweep's first measures


class Row(NamedTuple):
    name: str
    changes: Mapping[str, object]  # to the protocol's config
    paper: Figures = ()
    protocol: Protocol = CIFAR
    tasks: int | None = None  # if set, only this many of the protocol's first tasks


class Sweep(NamedTuple):
    title: str
    rows: list[Row]
    measures: tuple[str, ...] = ("Average", "Last", "Forgetting")
    draw: Draw | None = None  # its own figures, for the report

    @property
    def varied_fields(self) -> set[str]:
        return {field for row in self.rows for field in row.changes}


_PARTS: dict[str, dict[str, object]] = {
    "isolation": {"aspil.isolation": False},
    "slm": {"model.slm": False},
    "gbf": {"model.gbf": False},
    "margin": {"aspil.margin_weight": 0},
}
_HEADLINE, _MINI_HEADLINE = (74.18, 60.25), (76.22, 62.48)
_NO_GBF, _NO_MARGIN = (70.51, 56.0), (70.22, 54.52)
_OLD_AND_NEW = ("Average", "Last", "New classes", "Old classes")


def _methods(protocol: Protocol, suffix: str = "", **paper: Figures) -> list[Row]:
    """Returns a row for each method that learns from pixels, plugins' included."""
    return [
        Row(name + suffix, {"method": name}, paper.get(name, ()), protocol)
        for name in METHODS
        if not needs_encoder(name)
    ]


def _without(parts: str, paper: Figures, protocol: Protocol = CIFAR) -> Row:
    changes = {k: value for part in parts.split() for k, value in _PARTS[part].items()}
    name = "-".join(f"no-{part}" for part in parts.split()) or "aspil"
    return Row(name, changes, paper, protocol)


def _table3(data: str, six: Protocol, ten: Protocol, **paper: tuple[float, float]) -> Sweep:
    rows = [
        row
        for place, (protocol, suffix) in enumerate([(six, "-6-tasks"), (ten, "")])
        for row in _methods(protocol, suffix, **{k: (pair[place],) for k, pair in paper.items()})
    ]
    return Sweep(f"Table 3: forgetting on {data}", rows, ("Forgetting", "Average", "Last"))


def _comparisons() -> dict[str, Sweep]:
    return {
        "table1": Sweep(
            "Table 1 and figure 9(a): every method on CIFAR-100",
            _methods(
                CIFAR,
                aspil=_HEADLINE,
                icarl=(63.24, 50.83),
                joint=(80.30, 76.32),
                lwf=(45.12, 25.74),
                ewc=(50.53, 31.33),
                agem=(45.76, 26.91),
                er=(48.66, 31.78),
                lucir=(56.53, 42.09),
                scr=(65.98, 51.08),
                split_and_bridge=(68.18, 52.29),
                abd=(54.44, 33.2),
            ),
        ),
        "table1_mini": Sweep(
            "Table 1 and figure 9(b): every method on miniImageNet",
            _methods(
                MINI,
                aspil=_MINI_HEADLINE,
                joint=(82.42, 78.32),
                lwf=(56.53, 32.3),
                e2e=(63.02, 43.88),
                bic=(66.04, 47.88),
                split_and_bridge=(70.31, 54.72),
                abd=(59.4, 38.03),
            ),
        ),
        "table2": Sweep(
            "Table 2 and figure 9(c): every method on miniImageNet in 6 tasks",
            _methods(
                MINI_6,
                aspil=(80.72, 70.14),
                icarl=(67.83, 50.62),
                joint=(85.47, 79.75),
                e2e=(65.21, 48.35),
                lucir=(71.57, 55.48),
                split_and_bridge=(75.45, 60.80),
            ),
        ),
        "table3": _table3(
            "CIFAR-100",
            CIFAR_6,
            CIFAR,
            aspil=(11.81, 21.72),
            icarl=(21.86, 28.60),
            lwf=(36.04, 41.72),
            ewc=(30.54, 37.76),
            split_and_bridge=(17.23, 26.37),
            abd=(26.62, 32.00),
        ),
        "table3_mini": _table3(
            "miniImageNet",
            MINI_6,
            MINI,
            aspil=(11.24, 21.37),
            icarl=(21.30, 28.42),
            lwf=(38.56, 44.20),
            ewc=(33.06, 40.68),
            split_and_bridge=(20.35, 29.96),
            abd=(28.52, 35.40),
        ),
    }


_TABLE4 = {"resnet18": (86.4, 85.3), "resnet34": (87.8, 86.4), "vgg16": (88.9, 87.2)}
_TABLE8 = {
    "": _HEADLINE,
    "isolation": (68.23, 52.43),
    "slm": (70.62, 55.89),
    "gbf": _NO_GBF,
    "margin": _NO_MARGIN,
    "gbf margin": (68.93, 54.74),
    "slm margin": (68.59, 53.87),
    "slm gbf": (69.04, 55.33),
    "isolation margin": (64.74, 49.68),
    "isolation gbf": (65.84, 51.34),
    "isolation slm": (65.79, 51.44),
}
_TABLE9 = {
    20: (74.03, 59.46),
    30: (74.14, 60.02),
    40: (74.18, 60.25),
    50: (74.41, 60.32),
    60: (74.25, 59.79),
    70: (73.74, 60.24),
    80: (74.25, 59.68),
}
_TABLE10 = {
    (40, 50): (74.63, 60.50),
    (30, 60): (74.14, 60.39),
    (30, 70): (74.24, 60.22),
    (40, 60): (74.52, 60.52),
    (50, 70): (74.57, 60.80),
    (40, 70): (74.14, 60.45),
}
_TABLE11 = (90.85, 90.66, 90.67, 90.83, 90.51, 90.54, 90.4, 89.77, 88.02)  # from 90% down to 10%


def _ratio(percent: int, paper: Figures = (), protocol: Protocol = CIFAR) -> Row:
    return Row(f"old-{percent}", {"aspil.old_ratio": percent / 100}, paper, protocol)


def _growing(first: int, last: int, paper: Figures = (), protocol: Protocol = CIFAR) -> Row:
    changes = {"aspil.old_ratio": first / 100, "aspil.last_old_ratio": last / 100}
    return Row(f"old-{first}-to-{last}", changes, paper, protocol)


def _on(backbone: str, paper: Figures) -> Row:
    return Row(backbone, {"model.backbone": backbone}, paper)


def _joint_and_isolated(backbone: str, joint: float, isolated: float) -> list[Row]:
    network = {"model.backbone": backbone}
    return [
        Row(f"{backbone}-joint", {**network, "method": "joint"}, (joint,), tasks=1),
        Row(
            f"{backbone}-isolated", {**network, "aspil.probe_isolation": True}, (isolated,), tasks=2
        ),
    ]


_ABLATIONS = {
    "table4": Sweep(
        "Table 4: what the features keep of the old classes after isolation",
        [row for backbone, pair in _TABLE4.items() for row in _joint_and_isolated(backbone, *pair)],
        ("First task",),
    ),
    "table5": Sweep(
        "Table 5: SLM, with and without GC",
        [
            _without("slm gbf", (67.20, 53.33)),
            Row("no-gc-no-gbf", {"model.slm_context": False, **_PARTS["gbf"]}, (70.08, 55.9)),
            _without("gbf", _NO_GBF),
        ],
    ),
    "table6": Sweep(
        "Table 6 and figure 13: GBF",
        [
            _without("gbf", _NO_GBF),
            Row("one-branch", {"aspil.fusion": "none"}, (72.15,)),
            _without("", _HEADLINE),
        ],
        _OLD_AND_NEW,
    ),
    "table7": Sweep(
        "Table 7: the margin loss on CIFAR-100",
        [_without("margin", _NO_MARGIN), _without("", _HEADLINE)],
        _OLD_AND_NEW,
    ),
    "table7_mini": Sweep(
        "Table 7: the margin loss on miniImageNet",
        [_without("margin", (71.29, 54.87), MINI), _without("", _MINI_HEADLINE, MINI)],
        _OLD_AND_NEW,
    ),
    "table8": Sweep(
        "Table 8 and figure 10: ASPIL without one or two of its parts",
        [_without(*pair) for pair in _TABLE8.items()],
    ),
    "table9": Sweep(
        "Table 9 and figure 16(a): a fixed old region", [_ratio(*pair) for pair in _TABLE9.items()]
    ),
    "table10": Sweep(
        "Table 10 and figure 16(b): a growing old region",
        [_growing(*bounds, paper) for bounds, paper in _TABLE10.items()],
    ),
    "table11": Sweep(
        "Table 11: the first task's accuracy by the old region's size",
        [
            Row("old-100", _PARTS["isolation"], (89.92,), tasks=1),
            *(
                _ratio(percent, (paper,))._replace(tasks=1)
                for percent, paper in zip(range(90, 0, -10), _TABLE11, strict=True)
            ),
        ],
        ("First task",),
    ),
    "figure9d": Sweep(
        "Figure 9(d): ASPIL on other backbones",
        [_on("resnet18", _HEADLINE), _on("resnet50", (76.89,)), _on("vgg16", (67.55,))],
    ),
    "figure11": Sweep(
        "Figure 11: confusion on miniImageNet, without and with isolation",
        [_without(part, (), MINI)._replace(tasks=5) for part in ("isolation", "")],
        _OLD_AND_NEW,
        figure_11,
    ),
    "figure14": Sweep(
        "Figure 14: the margin loss on miniImageNet in 5 tasks",
        [_without(part, (), MINI_5) for part in ("margin", "")],
        _OLD_AND_NEW,
        figure_14,
    ),
    "figure16c": Sweep(
        "Figure 16(c): fixed and growing old regions on CUB-200",
        [*(_ratio(percent, (), CUB) for percent in (30, 50, 70)), _growing(40, 60, (), CUB)],
    ),
    "figureA1": Sweep(
        "Figure A1: fusion schedules",
        [Row(name, {"aspil.fusion": name}) for name in (*FUSIONS, "none")],
        ("New classes", "Average", "Last"),
    ),
    "tableB1": Sweep(
        "Table B1: GBF on ResNet-50",
        [_without("gbf", _NO_GBF), _without("", _HEADLINE), _on("resnet50", (75.90, 61.55))],
    ),
}


def all_sweeps() -> dict[str, Sweep]:
    return _comparisons() | _ABLATIONS
