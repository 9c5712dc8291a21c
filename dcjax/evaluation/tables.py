"""Tables of scores, whose first row is a baseline."""

from collections.abc import Mapping

import rich.box
import rich.console
import rich.table

from dcjax.evaluation.metrics import RANGES, Scores

PROXY_NOTE = (
    "A proxy score: errors at measured points that were withheld from the input. It compares "
    "models on these frames, and is not their error against true depth."
)
# Heading, key, factor and decimals. The first four have the units of KITTI's leaderboard.
_ERRORS = (
    ("RMSE mm", "rmse", 1000, 1),
    ("MAE mm", "mae", 1000, 1),
    ("iRMSE 1/km", "irmse", 1000, 3),
    ("iMAE 1/km", "imae", 1000, 3),
    ("REL", "rel", 1, 4),
    *((f"d{power} %", f"delta{power}", 100, 2) for power in (1, 2, 3)),
)


def result_rows(results: Mapping[str, Scores]) -> list[list[str]]:
    """A table of errors, with its heading row. The first of the results is the baseline."""
    rows = [["", *(heading for heading, *_ in _ERRORS), "RMSE ratio", "MAE ratio"]]
    baseline = next(iter(results.values()))
    for title, scores in results.items():
        errors = [
            f"{factor * scores[key]:.{decimals}f}" if key in scores else "-"
            for _, key, factor, decimals in _ERRORS
        ]
        bases = [(scores[key], baseline[key]) for key in ("rmse", "mae")]
        rows.append([title, *errors, *(f"{a / b:.3f}" if b else "-" for a, b in bases)])
    return rows


def range_rows(results: Mapping[str, Scores]) -> list[list[str]]:
    """A table of errors by range, or an empty one if the results were not scored by range."""
    first = next(iter(results.values()))
    if not (bands := [f"{band} m" for band in RANGES if f"points {band} m" in first]):
        return []

    def cell(scores: Scores, band: str) -> str:
        return " / ".join(f"{1000 * scores[f'{key} {band}']:.0f}" for key in ("rmse", "mae"))

    return [
        ["RMSE / MAE mm", *bands],
        *([title, *(cell(scores, band) for band in bands)] for title, scores in results.items()),
        ["Points", *(f"{first[f'points {band}']:.0f}" for band in bands)],
    ]


def ranking_rows(results: Mapping[str, Scores]) -> list[list[str]]:
    """A table of AUSE and AURG for the results that have a confidence; empty if none has."""
    keys = [(area, metric) for metric in ("rmse", "mae") for area in ("ause", "aurg")]
    rows = [
        [title, *(f"{scores[f'{area}_{metric}']:.4f}" for area, metric in keys)]
        for title, scores in results.items()
        if "ause_rmse" in scores
    ]
    return rows and [["", *(f"{area.upper()} {metric.upper()} m" for area, metric in keys)], *rows]


def result_caption(results: Mapping[str, Scores]) -> str:
    baseline, scores = next(iter(results.items()))
    frames, unlabelled = (int(scores[key]) for key in ("frames", "unlabelled"))
    left_out = f"; {unlabelled} without labels left out" if unlabelled else ""
    return f"Mean over {frames} frames{left_out}. Ratios are to the first row, {baseline}."


def print_results(
    results: Mapping[str, Scores], *, proxy: bool = False, ranking: bool = False
) -> None:
    """Prints the tables and their caption."""
    if proxy:
        print(f"\n{PROXY_NOTE}")
    for rows in (result_rows(results), range_rows(results), ranking and ranking_rows(results)):
        if rows:
            print_rows(rows)
    print(result_caption(results))


def print_rows(rows: list[list[str]]) -> None:
    """Prints a heading row and the rest as a Markdown table, whole however narrow the terminal."""
    table = rich.table.Table(box=rich.box.MARKDOWN)
    for number, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if number else "left")
    for row in rows[1:]:
        table.add_row(*row)
    console = rich.console.Console(markup=False, emoji=False, width=1000)
    with console.capture() as text:
        console.print(table)
    print(f"\n{text.get().strip()}\n")
