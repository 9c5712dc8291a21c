"""What a data set holds, and what is wrong with it, before any training."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.data.checks import check_labels
from dcjax.data.source import Source, spread_over
from dcjax.data.splits import recordings
from dcjax.datasets.registry import cameras_in, find_layout, open_whole
from dcjax.io.files import StrPath
from dcjax.recordings.bag import is_bag, read_bag
from dcjax.workflows.batch import each

Summary = dict[str, Any]
_EXAMPLES = 10  # The text lists at most this many sizes, and frames with each kind of fault.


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


def _read_frames(source: Source, sample: int) -> Summary:
    def measure(index: int) -> tuple[str, str, Any, Any]:
        check_labels(frame := source[index])
        size = "x".join(map(str, frame.sparse.shape))
        return frame.name, size, _map_statistics(frame.sparse), _map_statistics(frame.depth)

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
        "empty": [name for name, _, sparse, _ in frames if source.stores_points and not sparse],
        "broken": broken,
    }


def _inspect_bag(path: Path) -> Summary:
    bag = read_bag(path)
    topics = {}
    for name, topic in sorted(bag.topics.items()):
        seconds = (topic.last - topic.first) / 1e9
        topics[name] = {
            "type": topic.type,
            "kind": topic.kind,
            "messages": topic.count,
            "rate": (topic.count - 1) / seconds if seconds else None,
            "frame": topic.frame,
            "delay": None if topic.frame is None else topic.delay / 1e9,
        }
    times = [time for topic in bag.topics.values() for time in (topic.first, topic.last)]
    return {
        "layout": "bag",
        "seconds": (max(times) - min(times)) / 1e9,
        "topics": topics,
        "transforms": [
            {"parent": parent, "child": child, "moves": moves}
            for parent, child, moves in sorted(bag.tree.edges())
        ],
        "broken": bag.faults,
    }


def _bag_text(summary: Summary) -> str:
    rows = [("Topic", "Type", "Messages", "Hz", "Kind", "Frame", "Stamp's age")]
    for name, topic in summary["topics"].items():
        rate = f"{topic['rate']:.1f}" if topic["rate"] else ""
        age = "" if topic["delay"] is None else f"{topic['delay']:.3f} s"
        count, frame = str(topic["messages"]), topic["frame"] or ""
        rows.append((name, topic["type"], count, rate, topic["kind"], frame, age))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"A bag of {summary['seconds']:.1f} s.", ""]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["", "Frames in tf, as parent > child:" + " none" * (not summary["transforms"])]
    lines += [
        "  {parent} > {child}".format(**edge) + " (moves)" * edge["moves"]
        for edge in summary["transforms"]
    ]
    return "\n".join([*lines, *summary["broken"]])


def inspect(
    root: StrPath, *, encoding: str = "", split: str = "train", sample: int = 0, **settings: Any
) -> Summary:
    """Reads a plain folder, a data set or a bag, and says what it holds.

    Args:
        root: The folder, or the bag.
        encoding: The encoding of a plain folder's depth files, unless it has a `rig.json`.
        split: Which split of a data set to read.
        sample: Reads only this many frames, evenly spread; 0 reads all.
        settings: Other settings of a role in `config.data`, such as `resize_depth`.

    Returns:
        Plain values: "layout", "frames", "sizes", statistics of "input" and "labels", and the
        lists "unpaired", "empty" and "broken", among others. A folder of several cameras has
        these for each of its "cameras". A bag has "topics", "transforms" and "broken".
    """
    root = Path(root).expanduser()
    # Frames may have been projected into the folder of their own bag.
    if is_bag(root) and not ((root / "rgb").is_dir() or any(root.glob("*/rgb"))):
        return _inspect_bag(root)
    if folders := cameras_in(root):
        settings |= {"encoding": encoding, "split": split, "sample": sample}
        cameras = {name: inspect(folder, **settings) for name, folder in folders.items()}
        broken = [fault for camera in cameras.values() for fault in camera["broken"]]
        return {"layout": "cameras", "cameras": cameras, "broken": broken}
    source = open_whole(root, split=split, encoding=encoding, **settings)
    summary: Summary = {"layout": find_layout(root), "encoding": source.encoding, "rig": None}
    if rig := source.rig_file:
        summary["rig"] = {
            "focal": rig.calibration.intrinsics[1, 1].item(),
            "mount": rig.calibration.mount,
            "beams": rig.lidar and len(rig.lidar.elevations),
        }
    return summary | {"unpaired": list(source.unpaired)} | _read_frames(source, max(sample, 0))


def summary_text(summary: Summary) -> str:
    """A line for each fact, and for the first few frames of each kind of fault."""
    if summary["layout"] == "bag":
        return _bag_text(summary)
    if cameras := summary.get("cameras"):
        return "\n\n".join(f"{'Camera:':16}{k}\n{summary_text(v)}" for k, v in cameras.items())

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
        beams = f"{rig['beams']} beams" if rig["beams"] else "no scan lines found"
        mount = "{:.2f} m right, {:.2f} m up, {:.2f} m ahead".format(*rig["mount"])
        facts["Rig"] = f"focal length {rig['focal']:.1f} px; LiDAR {mount}; {beams}"
    for title, key in (("Unpaired", "unpaired"), ("Empty scans", "empty"), ("Broken", "broken")):
        names = summary[key][:_EXAMPLES] + ["..."] * (len(summary[key]) > _EXAMPLES)
        facts[title] = "\n  ".join([str(len(summary[key])), *names])
    return "\n".join(f"{title + ':':16}{text}" for title, text in facts.items())
