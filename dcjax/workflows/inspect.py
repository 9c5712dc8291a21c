"""What a data set holds, and what is wrong with it, before any training."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.data.source import ListedSource
from dcjax.data.splits import recordings
from dcjax.datasets.file_source import FileSource, spread_over
from dcjax.datasets.registry import comes_with_input, find_layout, has_labels, open_data
from dcjax.io.files import StrPath
from dcjax.workflows.batch import each

Summary = dict[str, Any]
_EXAMPLES = 10  # Of each kind of trouble, in text.


def _map_statistics(depth: np.ndarray | None) -> tuple[float, ...] | None:
    if depth is None or not (values := depth[depth > 0]).size:
        return None
    return values.size, values.size / depth.size, values.min(), np.median(values), values.max()


def _across_frames(statistics: list[tuple[float, ...] | None]) -> Summary | None:
    if not (rows := [row for row in statistics if row]):
        return None
    counts, shares, nearest, middle, furthest = np.array(rows, float).T
    return {
        "points": {
            "least": int(counts.min()),
            "median": int(np.median(counts)),
            "most": int(counts.max()),
        },
        "density": np.median(shares).item(),
        "metres": {
            "least": nearest.min().item(),
            "median": np.median(middle).item(),
            "most": furthest.max().item(),
        },
    }


def _read_frames(source: ListedSource, has_input: bool, sample: int) -> Summary:
    def measure(index: int) -> tuple[str, str, Any, Any]:
        name, _, sparse, depth, *_ = source[index]
        return (
            name,
            "x".join(map(str, sparse.shape)),
            _map_statistics(sparse),
            _map_statistics(depth),
        )

    catalogue, broken = source.catalogue(), list[str]()
    chosen = spread_over(len(source), sample or len(source))
    frames = list(each("Reading", measure, chosen, broken, quiet=True))
    return {
        "frames": len(source),
        "labelled": sum(catalogue.values()),
        "recordings": len(set(recordings(list(catalogue)))),
        "read": len(chosen),
        "sizes": dict(collections.Counter(size for _, size, _, _ in frames).most_common()),
        "input": _across_frames([sparse for _, _, sparse, _ in frames]),
        "labels": _across_frames([depth for _, _, _, depth in frames]),
        "empty": [name for name, _, sparse, _ in frames if has_input and not sparse],
        "broken": broken,
    }


def inspect(root: StrPath, *, encoding: str = "", split: str = "train", sample: int = 0) -> Summary:
    """Reads a plain folder or a data set, and says what it holds.

    Args:
        root: The folder.
        encoding: Of a plain folder's depth files, unless it has a `rig.json`.
        split: Of a data set.
        sample: Reads only this many frames, evenly spread; 0 for all.

    Returns:
        Plain values: "layout", "frames", "sizes", statistics of "input" and "labels", and the
        lists "unpaired", "empty" and "broken", among others.
    """
    root = Path(root).expanduser()
    layout, has_input = find_layout(root), comes_with_input(root)
    labels = has_labels(root, layout, split)
    source = open_data(root, labels=labels, dense=not has_input, encoding=encoding, split=split)
    summary: Summary = {"layout": layout, "encoding": source.encoding, "rig": None, "unpaired": []}
    if isinstance(source, FileSource):
        summary["unpaired"] = list(getattr(source.frames, "unpaired", ()))
        if source.rig:
            calibration, _, lidar = source.rig
            summary["rig"] = {
                "focal": calibration.intrinsics[1, 1].item(),
                "mount": calibration.mount,
                "beams": lidar and len(lidar.elevations),
            }
    return summary | _read_frames(source, has_input, max(sample, 0))


def summary_text(summary: Summary) -> str:
    """A line for each fact, and for the first few frames of each kind of trouble."""

    def depths(found: Summary | None) -> str:
        if not found:
            return "none"
        points = "{median:,} points a frame ({least:,} to {most:,})".format(**found["points"])
        metres = "{least:.3g} to {most:.4g} m, median {median:.3g} m".format(**found["metres"])
        return f"{points}, {found['density']:.2%} of pixels; {metres}"

    sizes = [f"{size} ({count})" for size, count in summary["sizes"].items()]
    read = f"; {summary['read']} of them read" * (summary["read"] < summary["frames"])
    facts = {
        "Layout": "{layout}, depth encoded as {encoding}".format(**summary),
        "Frames": "{frames} in {recordings} recording(s), {labelled} labelled".format(**summary)
        + read,
        "Height x width": ", ".join(sizes[:_EXAMPLES] + ["..."] * (len(sizes) > _EXAMPLES)),
        "Input": depths(summary["input"]),
        "Labels": depths(summary["labels"]),
    }
    if rig := summary["rig"]:
        beams = f"{rig['beams']} beams" if rig["beams"] else "beams not told apart"
        mount = "{:.2f} m right, {:.2f} m up, {:.2f} m ahead".format(*rig["mount"])
        facts["Rig"] = f"focal length {rig['focal']:.1f} px; LiDAR {mount}; {beams}"
    for title, key in (("Unpaired", "unpaired"), ("Empty scans", "empty"), ("Broken", "broken")):
        names = summary[key][:_EXAMPLES] + ["..."] * (len(summary[key]) > _EXAMPLES)
        facts[title] = "\n  ".join([str(len(summary[key])), *names])
    return "\n".join(f"{title + ':':16}{text}" for title, text in facts.items())
