"""From `config.data.few_shot` and `.holdout` to parts of sources, each told to the user."""

import os
from collections.abc import Collection

import numpy as np
from ml_collections import ConfigDict

from dcjax.console import say
from dcjax.data.source import ListedSource, Source
from dcjax.data.splits import Subset, few_shot_split, held_out, recordings, sequence
from dcjax.data.withheld import ProxySource
from dcjax.datasets.file_source import FileSource, rig_of, spread_over
from dcjax.datasets.packed import PackedSource
from dcjax.datasets.tfds import TfdsSource
from dcjax.errors import InputError

_PROXY_FRAMES = 200


def choose_shots(data: ConfigDict, source: ListedSource) -> dict[int, str]:
    """The positions and names of the source's frames that keep their labels."""
    catalogue, settings = source.catalogue(), data.few_shot
    if settings.shots and isinstance(source, TfdsSource):
        raise InputError(
            f"{data.source.root}: tensorflow-datasets keeps no sequences to take shots from; "
            "use --config.data.few_shot.fraction=0.1"
        )
    names = list(catalogue)
    kept = {position: names[position] for position in few_shot_split(catalogue, **settings)}
    say(
        f"Training sees {len(kept)} of {sum(catalogue.values())} labels, from "
        f"{len(set(map(sequence, kept.values())))} folder(s); see config.data.few_shot."
    )
    return kept


def hold_out(data: ConfigDict, target: ListedSource, whole: Source) -> tuple[list[int], Source]:
    """The positions of the target's frames to train on, and the others as the proxy's frames."""
    names = list(target.catalogue())
    kept, held = held_out(names, data.holdout)
    if not held:
        raise InputError("one target frame is too few to hold any out; set config.data.holdout=0")
    groups = recordings(names)
    scored, trained = ({groups[position] for position in part} for part in (held, kept))
    how = f"{len(scored - trained)} whole recording(s)"
    how += " and the end of one" if scored & trained else ""
    say(f"Held out for the proxy score: {len(held)} frames, {how}.")
    # Evenly thinned, or scoring a long recording would outlast the training.
    held = [held[index] for index in spread_over(len(held), _PROXY_FRAMES)]
    return kept, ProxySource(Subset(whole, held), rig_of(target))


def without_trained_labels(
    evaluation: Source, listed: Source, source: Source, split: Collection[str]
) -> Source:
    """`evaluation` without the frames whose labels are trained on, as when both are one folder."""
    if not (isinstance(listed, FileSource) and isinstance(source, FileSource)):
        return evaluation
    trained = {files.name: i for i, files in enumerate(source.frames) if files.name in split}
    paths = {os.path.realpath(source.frames[i].depth or "") for i in trained.values()}
    is_packed = isinstance(listed, PackedSource) or isinstance(source, PackedSource)

    def is_seen(position: int, name: str, path: str) -> bool:
        if is_packed and name in trained:  # A pack no longer knows its files.
            return np.array_equal(listed[position].label_map(), source[trained[name]].label_map())
        return os.path.realpath(path) in paths

    labelled = {i: (f.name, f.depth) for i, f in enumerate(listed.frames) if f.depth}
    unseen = [position for position, label in labelled.items() if not is_seen(position, *label)]
    if not (seen := len(labelled) - len(unseen)):
        return evaluation
    if not unseen:
        raise InputError("config.data.eval has only labels that are trained on; give it others")
    say(f"Scoring leaves out {seen} frames whose labels are trained on.")
    return Subset(evaluation, unseen)
