"""Recognises how a folder is laid out, and opens it with the right reader."""

from pathlib import Path

from dcjax.datasets.carla import is_carla, open_carla
from dcjax.datasets.file_source import FileSource
from dcjax.datasets.folder import has_input, is_folder, open_folder
from dcjax.datasets.kitti import has_ground_truth, is_kitti, open_kitti
from dcjax.datasets.nyu import is_nyu, open_nyu
from dcjax.datasets.packed import is_pack, open_pack, read_index
from dcjax.datasets.tfds import TfdsSource, is_tfds
from dcjax.datasets.vkitti import is_vkitti, open_vkitti
from dcjax.errors import InputError
from dcjax.io.files import StrPath

# What to get for each layout, and where.
LAYOUTS = {
    "auto": "a folder with rgb/ and sparse/, or KITTI, Virtual KITTI, CARLA or NYUv2 as downloaded",
    "folder": "a folder with rgb/, sparse/ and, for labels, depth/",
    "pack": "a folder that dcjax pack wrote",
    "kitti": (
        "KITTI depth completion: data_depth_velodyne.zip, data_depth_annotated.zip and "
        "data_depth_selection.zip from "
        "https://www.cvlibs.net/datasets/kitti/eval_depth.php?benchmark=depth_completion, and "
        "for training the synced drives of https://www.cvlibs.net/datasets/kitti/raw_data.php"
    ),
    "vkitti": (
        "Virtual KITTI: vkitti_2.0.3_rgb.tar and vkitti_2.0.3_depth.tar (or those of 1.3.1) from "
        "https://europe.naverlabs.com/research/computer-vision/proxy-virtual-worlds-vkitti-2/"
    ),
    "carla": "SynthProj's CARLA zips, linked from https://github.com/alopezgit/project-adapt",
    "nyu": (
        "NYUv2 as .h5 files: nyudepthv2.tar.gz, linked from "
        "https://github.com/fangchangma/sparse-to-dense.pytorch; or as tensorflow-datasets "
        "prepared it; or as a folder with rgb/ and depth/"
    ),
    "tfds": "a set with image and depth that tensorflow-datasets prepared as ArrayRecord",
}


def find_layout(root: Path, layout: str = "auto") -> str:
    """Which of `LAYOUTS` the folder has; `layout` is the one that is expected."""
    if layout not in LAYOUTS:
        raise InputError(f"unknown layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    if is_pack(root):
        held = read_index(root)["layout"]
        if layout not in ("auto", "pack", held) and held not in ("folder", "tfds", "simulator"):
            raise InputError(f"{root}: expected {LAYOUTS[layout]}; it is a pack of {held}")
        return "pack"
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; expected {LAYOUTS[layout]}")
    tests = {"folder": is_folder, "kitti": is_kitti, "vkitti": is_vkitti, "carla": is_carla}
    found = [name for name, test in tests.items() if test(root)]
    # These two search below the root, so they come second.
    found = found or [name for name, test in (("tfds", is_tfds), ("nyu", is_nyu)) if test(root)]
    if layout in found or (layout != "auto" and not found):
        return layout  # Its reader names what is missing.
    # Only a container may stand in for a named data set: were KITTI taken for the synthetic source
    # that it shares a folder with, the job would train on real labels.
    if found[:1] == ["folder"] or (layout == "auto" and len(found) == 1) or found == ["tfds"]:
        return found[0]
    hint = f"; it holds {' and '.join(found)}, so set the layout if that is meant" if found else ""
    raise InputError(f"{root}: expected {LAYOUTS[layout]}{hint}")


def comes_with_input(root: Path, layout: str = "auto") -> bool:
    """Whether it has sparse depth, and not only labels."""
    layout = find_layout(root, layout)
    if layout == "pack":
        return read_index(root)["has_input"]
    return layout == "kitti" or (layout == "folder" and has_input(root))


def has_labels(root: Path, layout: str, split: str) -> bool:
    """False only for KITTI's drives without their ground truth, which cannot open with labels."""
    return layout != "kitti" or has_ground_truth(root, split)


def open_data(
    root: StrPath,
    *,
    labels: bool,
    dense: bool = False,
    layout: str = "auto",
    encoding: str = "",
    split: str = "train",
    raw_root: StrPath = "",
    images: bool = True,
    scene20: bool = False,
) -> FileSource | TfdsSource:
    """Opens a folder; the later arguments are those of a role in `config.data`.

    `dense` is for a sparsifier, which makes the input from the labels. With neither that nor
    `labels`, no label file is even listed.
    """
    root, labels = Path(root).expanduser(), labels or dense
    layout = find_layout(root, layout)
    if layout == "folder":
        source = open_folder(root, encoding, labels=labels, images=images, dense=dense)
    elif layout == "pack":
        source = open_pack(root, split, labels=labels, images=images, dense=dense)
    elif layout == "kitti":
        raw = Path(raw_root).expanduser() if raw_root else None
        source = open_kitti(root, split, labels=labels, images=images, raw=raw)
    elif not dense:
        raise InputError(
            f"{root}: has only dense depth, so it needs a sparsifier (to score: --nyu)"
        )
    elif layout == "tfds":
        return TfdsSource(root, split, encoding)
    elif layout == "nyu":
        source = open_nyu(root, split)
    elif layout == "vkitti":
        source = open_vkitti(root, scene20=scene20)
    else:
        source = open_carla(root, split)
    return source
