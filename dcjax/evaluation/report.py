"""The pages of a run and of a comparison of runs, which are self-contained and run no script."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from dcjax.data.source import Frame
from dcjax.evaluation import figures
from dcjax.evaluation.metrics import Scores
from dcjax.evaluation.tables import (
    PROXY_NOTE,
    range_rows,
    ranking_rows,
    result_caption,
    result_rows,
)
from dcjax.models.baselines import BASELINES

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .3rem .8rem; border-bottom: 1px solid #ccc; text-align: right }
td:first-child { text-align: left }
h3 { overflow-wrap: anywhere }
"""


def _image(content: bytes, kind: str, text: str) -> str:
    return f'<img alt="{text}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _chart(panels: figures.Panels) -> str:
    return _image(figures.curves(panels), "svg+xml", "Scores and losses by step") if panels else ""


def _page(title: str, parts: Iterable[str]) -> str:
    head = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
    )
    return "\n".join([*head, f"<h1>{escape(title)}</h1>", *parts, "</html>\n"])


def _table(rows: list[list[str]]) -> str:
    lines = [
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for number, row in enumerate(rows)
        for tag in ["td" if number else "th"]
    ]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _scores(results: Mapping[str, Scores]) -> str:
    text = f"{_table(result_rows(results))}<p>{result_caption(results)}</p>"
    if ranges := range_rows(results):
        text += f"{_table(ranges)}<p>By range, over all points together.</p>"
    if ranking := ranking_rows(results):
        text += f"{_table(ranking)}<p>How well confidence ranks errors: low AUSE is good.</p>"
    return text


def _proxy(results: Mapping[str, Scores], verdict: str) -> str:
    return f"<h2>Proxy</h2><p><b>{escape(verdict)}</b></p><p>{PROXY_NOTE}</p>{_scores(results)}"


def _curves(
    records: Sequence[Mapping[str, Any]], tables: Mapping[str, Mapping[str, Scores]]
) -> str:
    panels: dict[str, dict[str, tuple[list, list]]] = {}

    def add(title: str, label: str, step: int, value: float) -> None:
        steps, values = panels.setdefault(title, {}).setdefault(label, ([], []))
        steps.append(step)
        values.append(value)

    for record in (r for r in records if r["kind"] in tables and r["stage"] not in BASELINES):
        baseline, scores = next(iter(tables[record["kind"]].items()))
        for key in ("rmse", "mae"):
            title = "Proxy " * (record["kind"] == "proxy") + f"{key.upper()}, mm"
            add(title, baseline, record["step"], 1000 * scores[key])
            add(title, record["stage"], record["step"], 1000 * record[key])
    for record in records:
        if record["kind"] == "train":
            for key in sorted(record.keys() - {"step", "stage", "kind", "skipped"}):
                add(key, record["stage"], record["step"], record[key])
    return _chart(panels)


def report(
    title: str,
    results: Mapping[str, Scores],
    records: Sequence[Mapping[str, Any]],
    examples: Iterable[tuple[Frame, Any]],
    details: Mapping[str, Any],
    *,
    proxy: Mapping[str, Scores],
    verdict: str,
) -> str:
    """The report as HTML.

    Args:
        title: The run's name.
        results: The rows of the table; empty if nothing was scored.
        records: The lines of `metrics.jsonl`.
        examples: Frames, each with the final model's depth and confidence.
        details: Settings and versions.
        proxy: Like `results`, for held-out points.
        verdict: What the proxy scores say about the adaptation.
    """
    parts = [
        _scores(results) if results else "<p>No labelled frames were given.</p>",
        _proxy(proxy, verdict) if proxy else "",
        f"<h2>Curves</h2>{_curves(records, {'eval': results, 'proxy': proxy})}",
        "<h2>The model</h2>",
    ]
    for frame, (depth, confidence) in examples:
        picture = _image(figures.pictures(frame, depth, confidence), "jpeg", "Input and result")
        parts.append(f"<h3>{escape(frame.name)}</h3>{picture}")
    text = escape(json.dumps(details, indent=2))
    parts.append(f"<details><summary>Settings and versions</summary><pre>{text}</pre></details>")
    return _page(f"dcjax run: {title}", parts)


def comparison_page(
    scores: list[list[str]], settings: list[list[str]], caption: str, panels: figures.Panels
) -> str:
    """The tables and curves of several runs as HTML."""
    parts = [
        f"{_table(scores)}<p>{escape(caption)}</p>",
        f"<h2>Settings that differ</h2>{_table(settings)}" if settings else "",
        f"<h2>Curves</h2>{_chart(panels)}<p>Lines are means over seeds, and bands their range.</p>",
    ]
    return _page("dcjax runs compared", parts)
