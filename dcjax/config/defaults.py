"""Every setting, with the papers' value where they give one. Methods declare their own."""

import inspect
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict, FieldReference

from dcjax.config.stages import fields
from dcjax.datasets.registry import READERS
from dcjax.methods import METHODS
from dcjax.methods.method import optimizer_settings

ROLES = "source", "target", "eval"
# The LiDAR's beams start this many metres right of, above and ahead of KITTI's two colour cameras.
_KITTI_MOUNTS = (0.06, 0.25, -0.27), (-0.47, 0.25, -0.27)


def flatten(settings: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _name_or_object(default: str | None) -> FieldReference:
    return FieldReference(default, field_type=object)


def _data(split: str) -> dict[str, Any]:
    readers = [(inspect.signature(x.open).parameters, x.options) for x in READERS.values()]
    # A reader's own options need no line below: they default as in its `open` function.
    return {name: known[name].default for known, names in readers for name in names} | {
        "root": "",  # A data set or a plain folder. It takes the simulator's place.
        # Frames from Python, in place of `root`: a list of `dcjax.Frame`, or any object whose
        # `__len__` and `__getitem__` give them.
        "frames": _name_or_object(None),
        # "auto", or a name in dcjax.datasets.registry.READERS. A folder or pack stands in for any.
        "layout": "auto",
        "encoding": "",  # A plain folder's depth format: kitti, mm, cm, vkitti, carla or m.
        "split": split,  # Which part of a data set: train, val, val_selection or test.
        "raw_root": "",  # Where KITTI raw is, if not in `root`.
        "images": True,  # False uses flat grey, for frames that have none.
        "resize_depth": False,  # Brings depth maps of another resolution to their image's size.
        "scene20": False,  # Keeps Virtual KITTI's clone of a KITTI validation drive.
        "sparsifier": {  # Makes the input from dense depth.
            # masks (the target's), beams, random, nyu (random, at NYUv2's 228x304), or assorted
            # (another kind of sensor for each example, which takes none of the LiDAR's settings).
            "pattern": "",  # "" for the data's own input.
            "keep_input": False,  # True leaves alone files that come with an input.
            "lidar": "hdl64",  # The LiDAR that the pattern "beams" imitates.
            "points": 500,  # The number of points in the patterns "random" and "nyu".
            "artefacts": "none",  # Adds see-through points: none, lidar_view or imagined.
            "mounts": _KITTI_MOUNTS,  # The LiDAR's positions, for "imagined".
            "focal": 0.0,  # A plain folder's focal length in pixels, for beams or imagined.
            "max_range": 0.0,  # The furthest point, in metres; 0 for no limit.
            "label_window": 0,  # Labels need a point in a square this wide; 0 for no limit.
        },
        "simulator": {
            "frames": 0,  # The number of frames to render.
            # street, room, or assorted (many kinds, each with a random `look` and `horizon`).
            "scene": "street",
            "seed": 0,
            "size": (272, 1216),
            "focal": 721.5,  # The focal length in pixels.
            "horizon": 72.0,  # The image row of the horizon.
            "look": "day",  # day, dusk, fog, indoors, or random for each frame.
            "lidar": "hdl64",  # hdl64, hdl32 or vlp16.
            "mounts": _KITTI_MOUNTS,
            "calibration_error": 0.08,  # The error in the LiDAR's orientation, in degrees.
            "label_sweeps": 7,  # Scans merged into each label, as in KITTI; 0 for exact depth.
        },
    }


def base_config() -> ConfigDict:
    """The defaults, locked: assigning to a name that does not exist is an error."""
    pretrained = FieldReference("")
    settings = {
        "seed": 0,
        # A name in dcjax.networks.NETWORKS, or a Network of your own.
        "network": _name_or_object("compact"),
        "initial_model": "",  # A model or run folder to start from, "bundled" or "large".
        # The weights of the network's pretrained part, such as NLSPN's ResNet: "hub" to download
        # them, or a local file or folder. `imagenet` is another name for this setting.
        "pretrained": pretrained,
        "imagenet": pretrained,
        "freeze": (),  # Names of the network's top-level sub-modules that are not trained.
        # The loss on labels: the network's "own", berhu, l1, or your function of (depth, labels).
        "loss": _name_or_object("own"),
        "beta": 1.0,  # The scale of the confidence exp(-beta |error|), in 1/m (DCPlugin, Eq. 16).
        "style": True,  # Gives source images the target's colour statistics (DCPlugin, Eq. 17).
        "yardstick": "ip_basic",  # The baseline in the tables: ip_basic or linear.
        # The arithmetic of training: float32, mixed (with bfloat16), or auto for the faster.
        "precision": "auto",
        "rematerialise": False,  # Saves memory by recomputing all but the convolutions.
        "accumulate": 1,  # Microbatches per step, each with its own BatchNorm statistics.
        "plugin": {
            "kind": "U",  # U, E, unet, vit or none.
            "width": 192,
            "heads": 3,
            "layers": 6,  # The number of attention blocks, N in DCPlugin's Eq. 9.
            "widths": (32, 64, 96),  # The U type's channels at 1/2, 1/4 and 1/8.
            "token": True,  # Whether to train the domain-invariant token and its discriminator.
        },
        "data": {
            "batch_size": 6,  # Examples of each domain per step, on all devices together.
            "crop": (256, 1216),  # The height and width of an example.
            "rows": 256,  # Crops come from this many bottom rows; 0 for all.
            "flip": True,  # Mirrors half of the examples.
            "rotation": 0.0,  # The largest random rotation, in degrees either way.
            "zoom": (1.0, 1.0),  # Range of the factor that enlarges examples and divides depth.
            "jitter": 0.0,  # Share by which brightness, contrast and saturation vary.
            "centred": False,  # Crops are the middle of `rows`, not anywhere in them.
            "follow_points": False,  # Crops come from the rows in which a frame has points.
            "match_target": False,  # Gives the simulated source the target's camera and LiDAR.
            # With that, the share of the source that is the target's own frames, labelled by
            # scan lines that are withheld from their input, if those are far enough apart.
            "self_labelled": 0.0,
            # Share of the target's frames that are kept from training, for the proxy score. The
            # run then selects the stage that scores best there, and not simply the last.
            "holdout": 0.0,
            "accept_changes": False,  # Resumes although training files were repaired or removed.
            "epoch_frames": 0,  # The examples that make an epoch; 0 for the size of the source.
            "threads": 8,  # The number of threads that prepare batches.
            "cache_gb": 1.5,  # Memory for decoded frames, for each of source, target and eval.
            # Hides all but a few of the source's labels. Its other frames join the target.
            "few_shot": {
                "shots": 0,  # The number of labelled frames in each sequence (folder).
                "fraction": 0.0,  # Or their share of all frames; 1 keeps every label there is.
                "seed": 0,
            },
            "source": _data("train"),
            "target": _data("train"),
            "eval": _data("val_selection"),
        },
        "stage1": {
            # A name in dcjax.methods.METHODS, or a Method of your own. "auto" is common_domain
            # (DCPlugin's Stage I) with a plugin, and supervised without one.
            "method": _name_or_object("auto"),
            "epochs": 20.0,  # Passes over the source. A stage with no epochs or steps is skipped.
            "steps": 0,  # If above 0, replaces `epochs`.
            "optimizer": optimizer_settings("adam", 1e-3, "cosine"),
            "withhold": 0.0,  # The share of each example's points that this stage never sees.
            **fields("stage1"),
        },
        "stage2": {
            "method": _name_or_object("co_training"),
            "epochs": 30.0,  # A method with rounds takes this many in each, over the target.
            "steps": 0,
            "optimizer": optimizer_settings("adam", 1e-3, "constant"),
            **fields("stage2"),
        },
        "log_every": 50,  # This and the next two are in steps.
        "evaluate_every": 3000,  # 0 for only at the end of each stage.
        "checkpoint_every": 1000,
        "max_bad_steps": 20,  # Non-finite steps in a row that stop the run.
    }
    # Not for users to set: the values that a method's settings may keep under another method, as
    # (name, value) pairs. `load_config` adds those that a config file sets for its own methods.
    settings["inherited"] = tuple(
        flatten(ConfigDict({name: fields(name) for name in METHODS})).items()
    )
    return ConfigDict(settings).lock()
