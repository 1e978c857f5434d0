"""Repeats of a row by seed and class order, and the paired differences between two rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from ml_collections import ConfigDict

from aspil_jax.errors import InputError
from aspil_jax.report.measures import MEASURES
from aspil_jax.report.runs import Group
from aspil_jax.report.tables import Cell, Spread, Table


class Repeats(NamedTuple):
    seeds: Sequence[int]
    orders: Sequence[int] = ()  # if empty, the config's

    @property
    def varied_fields(self) -> set[str]:
        return {"seed", *(["data.order_seed"] if self.orders else [])}

    def changes(self, config: ConfigDict) -> list[dict[str, str]]:
        """Returns what each repeat changes in `config`."""
        if self.orders and config.data.class_order:
            raise InputError("data.class_order fixes the order of the classes. Leave out --orders.")
        return [
            {"seed": str(seed), "data.order_seed": str(order)}
            for order in self.orders or [config.data.order_seed]
            for seed in self.seeds
        ]


def with_differences(
    table: Table, groups: Sequence[Group], against: str, measures: Sequence[str]
) -> Table:
    """Adds each row's paired differences from the row `against`. A row starts with its name."""
    by_name = {group.name: group for group in groups}

    def differences(name: str, measure: str) -> list[Cell]:
        ours, theirs = (_by_repeat(by_name.get(one), measure) for one in (name, against))
        gaps = [ours[pair] - theirs[pair] for pair in ours if pair in theirs and name != against]
        return [Spread(float(np.mean(gaps))) if gaps else None, _interval(gaps)]

    titles = [text for name in measures for text in (f"{name} - {against}", "95% interval")]
    rows = [
        [*row, *(cell for measure in measures for cell in differences(str(row[0]), measure))]
        for row in table.rows
    ]
    return table._replace(header=[*table.header, *titles], rows=rows)


def _by_repeat(group: Group | None, measure: str) -> Mapping[tuple[int, int], float]:
    values = {
        (run.seed, run.settings["data.order_seed"]): MEASURES[measure](run.results)
        for run in (group.runs if group else ())
    }
    return {pair: value for pair, value in values.items() if value is not None}


def _interval(gaps: Sequence[float]) -> str | None:
    """Returns Student's interval for the mean of the paired differences."""
    if len(gaps) < 2:
        return None
    reach = scipy.special.stdtrit(len(gaps) - 1, 0.975) * np.std(gaps, ddof=1) / len(gaps) ** 0.5
    return f"[{np.mean(gaps) - reach:.2f}, {np.mean(gaps) + reach:.2f}]"
