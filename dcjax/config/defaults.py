"""Every setting, with the papers' value where it gives one."""

from typing import Any

from ml_collections import ConfigDict, FieldReference

# The LiDAR's beams start this many metres right of, above and ahead of KITTI's two colour cameras.
_KITTI_MOUNTS = (0.06, 0.25, -0.27), (-0.47, 0.25, -0.27)


def _data(split: str) -> dict[str, Any]:
    return {
        "root": "",  # A data set or a plain folder. It takes the simulator's place.
        # Frames from Python, in place of `root`: a list of `dcjax.Frame`, or any object whose
        # `__len__` and `__getitem__` give them.
        "frames": FieldReference(None, field_type=object),
        # auto, folder, pack, kitti, vkitti, carla, nyu or tfds. A folder or pack stands in for any.
        "layout": "auto",
        "encoding": "",  # Of a plain folder's depth files: kitti, mm, cm, vkitti, carla or m.
        "split": split,  # Of a data set: train, val, val_selection or test.
        "raw_root": "",  # Where KITTI raw is, if not in `root`.
        "images": True,  # False uses flat grey, for frames that have none.
        "resize_depth": False,  # Brings depth maps of another resolution to their image's size.
        "scene20": False,  # Virtual KITTI's clone of a KITTI validation drive.
        "sparsifier": {  # Makes the input from dense depth.
            # masks (the target's), beams, random, or nyu (random, at NYUv2's 228x304).
            "pattern": "",  # "" for the data's own input.
            "keep_input": False,  # True leaves alone files that come with an input.
            "lidar": "hdl64",  # For beams.
            "points": 500,  # For random and nyu.
            "artefacts": "none",  # none, lidar_view or imagined.
            "mounts": _KITTI_MOUNTS,  # For imagined.
            "focal": 0.0,  # Pixels, for a plain folder with beams or imagined.
            "max_range": 0.0,  # Metres; 0 for no limit.
            "label_window": 0,  # Labels need a point in a square this wide; 0 for no limit.
        },
        "simulator": {
            "frames": 0,
            "scene": "street",  # street, room, or assorted (both, with varied sensors).
            "seed": 0,
            "size": (272, 1216),
            "focal": 721.5,  # Pixels.
            "horizon": 72.0,  # Its row.
            "look": "day",  # day, dusk, fog or indoors.
            "lidar": "hdl64",  # hdl64, hdl32 or vlp16.
            "mounts": _KITTI_MOUNTS,
            "calibration_error": 0.08,  # Degrees.
            "label_sweeps": 7,  # Gathered into each label, as KITTI does; 0 for exact depth.
        },
    }


def _optimizer(name: str, learning_rate: float, schedule: str, decay: float = 0.0) -> dict:
    return {
        "name": name,  # adam, adamw or muon.
        "learning_rate": learning_rate,
        "schedule": schedule,  # constant, cosine or steps.
        "drop": 0.2,  # For steps: the factor at 40%, 60% and 80% of the stage.
        "warmup_steps": 0,
        "weight_decay": decay,  # Added to the gradient by adam; decoupled in the others.
        "clip": 0.0,  # The largest gradient norm; 0 for no limit.
    }


def base_config() -> ConfigDict:
    """The defaults, locked: assigning to a name that does not exist is an error."""
    pretrained = FieldReference("")
    settings = {
        "seed": 0,
        # A name in dcjax.networks.NETWORKS, or a Network of your own.
        "network": FieldReference("compact", field_type=object),
        "initial_model": "",  # A model or run folder to start from, or "bundled".
        # The weights of the network's pretrained part, such as NLSPN's ResNet: "hub" to download
        # them, or a local file or folder. `imagenet` is another name for this setting.
        "pretrained": pretrained,
        "imagenet": pretrained,
        "freeze": (),  # Names of the network's top-level sub-modules that are not trained.
        "loss": "own",  # On labels: the network's own, berhu or l1.
        "beta": 1.0,  # Eq. 16, in 1/m.
        "style": True,  # Eq. 17 on source images, in both stages.
        "yardstick": "ip_basic",  # Scored beside the models: ip_basic or linear.
        # Of training: float32, mixed (with bfloat16), or auto for mixed where it is faster.
        "precision": "auto",
        "rematerialise": False,  # Saves memory by computing all but the convolutions twice.
        "accumulate": 1,  # Parts of a batch that run in turn, each with its own BatchNorm.
        "plugin": {
            "kind": "U",  # U, E, unet, vit or none.
            "width": 192,
            "heads": 3,
            "layers": 6,  # N of Eq. 9.
            "widths": (32, 64, 96),  # The U type's channels at 1/2, 1/4 and 1/8.
            "token": True,  # The domain-invariant token, and its discriminator.
        },
        "data": {
            "batch_size": 6,  # Per domain, over all devices.
            "crop": (256, 1216),
            "rows": 256,  # Crops come from this many bottom rows; 0 for all.
            "flip": True,
            "rotation": 0.0,  # Degrees, either way.
            "zoom": (1.0, 1.0),  # Range of the factor that enlarges examples and divides depth.
            "jitter": 0.0,  # Share by which brightness, contrast and saturation vary.
            "centred": False,  # Crops are the middle of `rows`, not anywhere in them.
            "follow_points": False,  # Crops come from the rows in which a frame has points.
            "match_target": False,  # Gives the simulated source the target's camera and LiDAR.
            # Share of the target's frames that are kept from training, for the proxy score. The
            # run then hands over the stage that scores best there, and not simply the last.
            "holdout": 0.0,
            "accept_changes": False,  # Resumes although training files were repaired or removed.
            "epoch_frames": 0,  # 0 for all of the source's.
            "threads": 8,
            "cache_gb": 1.5,  # Of frames kept in memory, for each of source, target and eval.
            # Hides all but a few of the source's labels. Its other frames join the target.
            "few_shot": {
                "shots": 0,  # Labelled frames per sequence (folder),
                "fraction": 0.0,  # or their share of all frames; 1 keeps all the labels there are.
                "seed": 0,
            },
            "source": _data("train"),
            "target": _data("train"),
            "eval": _data("val_selection"),
        },
        "stage1": {
            "epochs": 20.0,  # Passes over the source. With 0 here and below, it is skipped.
            "steps": 0,  # If above 0, replaces `epochs`.
            "optimizer": _optimizer("adam", 1e-3, "cosine"),
            "plugin_optimizer": _optimizer("adamw", 1e-4, "cosine", 0.01),
            "adversarial_weight": 1e-3,  # Eq. 18.
        },
        "stage2": {
            "method": "co_training",  # co_training, self_training, synthproj or supervised.
            "epochs": 30.0,  # For self_training: of each round, and over the target.
            "steps": 0,
            "optimizer": _optimizer("adam", 1e-3, "constant"),
            "confidence": "plugin",  # plugin, uniform, or oracle (reads the target's labels).
            "refinement": "flip_style",  # flip_style, flip_jitter or style.
            "plugin_weight": 0.5,  # w of Eq. 20; 1 switches refinement off, 0 the plugin.
            "momentum": 0.999,  # t of Eq. 21.
            "supervised_weight": 2.0,  # w1 of Eq. 22.
            "points_weight": 2.0,  # w2.
            "pseudo_weight": 1.0,  # w3.
            "withhold": 0.0,  # Share of target points hidden from the student, for Eq. 23.
            "tolerance": 0.0,  # Eq. 23 skips points this far (relative) from the teacher; 0: none.
            # For self_training alone, which also reads confidence, the weights and withhold.
            "rounds": 3,  # K of Algorithm 1.
            "student": FieldReference("", field_type=object),  # Like `network`; "" for the same.
            "blur": 1.5,  # Of the student's images: sigma in pixels.
            "depth_noise": 0.03,  # Metres by which the student's points move, at most.
            "noise_share": 0.1,  # The largest share of points that move.
            "distillation_weight": 1.0,
            "temperature": 0.1,
            "regions": 8,  # Along each side of the image.
            "mirror": False,  # Pseudo-labels are the mean of a plain and a mirrored pass.
        },
        "log_every": 50,
        "evaluate_every": 3000,  # 0 for only at the end of each stage.
        "checkpoint_every": 1000,
        "max_bad_steps": 20,  # Non-finite steps in a row that stop the run.
    }
    return ConfigDict(settings).lock()
