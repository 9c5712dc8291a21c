"""Scores without labels, and the choice between a run's stages that they allow."""

from collections.abc import Mapping
from typing import Any

from dcjax.data.withheld import ProxySource
from dcjax.datasets.file_source import rig_of
from dcjax.datasets.registry import open_data
from dcjax.evaluation.evaluate import evaluate
from dcjax.evaluation.metrics import Scores
from dcjax.io.files import StrPath


def proxy_scores(
    model: Any, data: StrPath, *, encoding: str = "", split: str = "val_selection"
) -> Scores:
    """A model's errors at points that are withheld from its input, also by range.

    Args:
        model: What `load` returned.
        data: A plain folder, or KITTI. Labels are not opened.
        encoding: Of a plain folder's depth files, unless it has a `rig.json`.
        split: Of KITTI.
    """
    source = open_data(data, labels=False, encoding=encoding, split=split)
    return evaluate(model.predict, ProxySource(source, rig_of(source)), by_range=True).scores


def _change(new: Scores, old: Scores) -> str:
    return ", ".join(
        f"{key.upper()} {new[key] / max(old[key], 1e-9) - 1:+.1%}" for key in ("rmse", "mae")
    )


def choose_stage(proxy: Mapping[str, Scores]) -> tuple[str, str]:
    """The best of a table's rows below the yardstick's, and a sentence that says why.

    Rows are ranked by RMSE times MAE: adaptation often trades one for the other.
    """

    def badness(title: str) -> float:
        return proxy[title]["rmse"] * proxy[title]["mae"]

    yardstick, *stages = proxy
    best, first, last = min(stages, key=badness), stages[0], stages[-1]
    if len(stages) == 1:
        verdict = "Nothing was adapted."
    elif best == last:
        verdict = f"Adaptation helped by the proxy ({_change(proxy[last], proxy[first])})."
    else:
        what = "Adaptation" if best == first else "The last stage"
        verdict = f"{what} made the model worse by the proxy ({_change(proxy[last], proxy[best])})."
    verdict += f' The run hands over the row "{best}".'
    if badness(best) > badness(yardstick):
        verdict += f" Even that is behind {yardstick}: check the calibration, or train longer."
    return best, verdict
