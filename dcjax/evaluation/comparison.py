"""Several runs side by side: their scores over seeds, their curves, and what differs."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dcjax.evaluation.metrics import Scores

_ERRORS = "rmse", "mae"


class Group(NamedTuple):
    """Runs that differ in nothing but their seed.

    Attributes:
        settings: Their settings, by dotted names.
        scores: By seed and then by model, from the baseline to the last stage.
        records: By seed, the lines of `metrics.jsonl`.
    """

    settings: Mapping[str, Any]
    scores: dict[int, Mapping[str, Scores]]
    records: dict[int, Sequence[Mapping[str, Any]]]

    def errors(self) -> dict[str, dict[int, tuple[float, ...]]]:
        """RMSE and MAE in millimetres, by model and then by seed."""
        models = collections.defaultdict[str, dict](dict)
        for seed, rows in self.scores.items():
            for model, scores in rows.items():
                models[model][seed] = tuple(1000 * scores[key] for key in _ERRORS)
        return models


def _mean_and_spread(values: Sequence[float], sign: str = "") -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):{sign}.1f}{spread}"


def _change(errors: Mapping[int, float], reference: Mapping[int, float]) -> str:
    """The change in percent: seed by seed where both have the same seeds, or else of the means."""
    if not all(reference.values()):
        return "-"
    if errors.keys() == reference.keys():
        ratios = [errors[seed] / reference[seed] for seed in errors]
    else:
        ratios = [statistics.mean(errors.values()) / statistics.mean(reference.values())]
    return _mean_and_spread([100 * (ratio - 1) for ratio in ratios], "+")


def score_rows(groups: Mapping[str, Group]) -> list[list[str]]:
    """A table of every model's errors, and of their change from the first group's last model.

    A model that several groups have in common, such as the baseline, appears once.
    """
    rows = [["Run", "Model", "Seeds", "RMSE mm", "MAE mm", "RMSE change %", "MAE change %"]]
    *_, reference = next(iter(groups.values())).errors().values()
    shown = []
    for name, group in groups.items():
        *_, last = models = group.errors()
        for model, errors in models.items():
            values = {tuple(round(x, 2) for x in pair) for pair in errors.values()}
            if values in shown and model != last:
                continue
            shown.append(values)
            ours, theirs = (
                [{seed: pair[i] for seed, pair in x.items()} for i in range(len(_ERRORS))]
                for x in (errors, reference)
            )
            means = [_mean_and_spread([*x.values()]) for x in ours]
            rows.append([name, model, str(len(errors)), *means, *map(_change, ours, theirs)])
    return rows


def setting_rows(groups: Mapping[str, Group]) -> list[list[str]]:
    """A table of the settings that differ between the groups that use them; empty if none do."""
    rows = []
    for name in sorted({name for group in groups.values() for name in group.settings}):
        values = [str(x.settings[name]) if name in x.settings else None for x in groups.values()]
        if len({*values} - {None}) > 1:
            rows.append([name, *("-" if value is None else value for value in values)])
    return rows and [["Setting", *groups], *rows]


def curve_panels(groups: Mapping[str, Group], kind: str) -> dict[str, dict[str, tuple[list, list]]]:
    """The scores of this `kind`, and the losses, of every seed, as `figures.curves` takes them."""
    panels: dict[str, dict[str, dict[int, list[float]]]] = collections.defaultdict(dict)
    for name, group in groups.items():
        for line in (line for lines in group.records.values() for line in lines):
            values = {}
            if line["kind"] == "train":
                values = {k: line[k] for k in sorted(line.keys() - {"step", "stage", "kind"})}
            elif line["kind"] == kind and line["step"]:
                values = {f"{key.upper()}, mm": 1000 * line[key] for key in _ERRORS}
            for title in (title for title in values if title != "skipped"):
                curve = panels[title].setdefault(f"{name}, {line['stage']}", {})
                curve.setdefault(line["step"], []).append(values[title])
    return {
        title: {label: (sorted(x), [x[n] for n in sorted(x)]) for label, x in panels[title].items()}
        for title in sorted(panels, key=lambda title: not title.endswith(", mm"))
    }
