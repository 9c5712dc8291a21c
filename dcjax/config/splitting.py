"""From `config.data.few_shot` and `.holdout` to parts of sources, each told to the user."""

import os
from collections.abc import Collection

from ml_collections import ConfigDict

from dcjax.console import say
from dcjax.data.file_source import FileSource, rig_of, spread_over
from dcjax.data.proxy import ProxySource
from dcjax.data.source import ListedSource, Source
from dcjax.data.splits import Subset, few_shot_split, held_out, recordings, sequence
from dcjax.data.tfds import TfdsSource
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
    seen = {os.path.realpath(f.depth) for f in source.frames if f.depth and f.name in split}
    labels = [files.depth and os.path.realpath(files.depth) for files in listed.frames]
    if seen.isdisjoint(labels):
        return evaluation
    unseen = [position for position, path in enumerate(labels) if path and path not in seen]
    if not unseen:
        raise InputError("config.data.eval has only labels that are trained on; give it others")
    say(f"Scoring leaves out {len(seen.intersection(labels))} frames whose labels are trained on.")
    return Subset(evaluation, unseen)
