"""`dcjax evaluate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcjax.cli.options import ENCODING_HELP, SPLITS, add_own_network, own_network
from dcjax.errors import InputError

if TYPE_CHECKING:
    from dcjax.evaluation.evaluate import Predictor

_KITTI_TEST_FRAMES = 1000


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "evaluate",
        help="score a model or saved predictions",
        description="Scores a model or a folder of predictions beside IP-Basic, by KITTI's rules.",
    )
    add = parser.add_argument
    add(
        "model", help="bundled, a run or model folder, ip_basic, linear, or a folder of predictions"
    )
    add("data", help="KITTI, NYUv2, or a folder with rgb/, sparse/ and depth/")
    add("--split", choices=SPLITS, help="of KITTI")
    add("--raw-root", default="", help="where KITTI raw is, if not in DATA")
    add("--encoding", default="", help=ENCODING_HELP)
    add(
        "--nyu",
        nargs="?",
        const=500,
        type=int,
        metavar="POINTS",
        help="score dense data by NYUv2's protocol (500 points), beside linear interpolation",
    )
    add("--proxy", action="store_true", help="without labels: score on withheld input points")
    add("--no-images", action="store_true", help="use flat grey in place of the images")
    add("--prediction-encoding", help="of saved predictions (default: that of DATA)")
    add("--confidence", type=Path, help="a folder of confidences for saved predictions")
    add("--refine", type=Path, metavar="IMAGE", help="refine confidence with this source's style")
    add_own_network(parser)
    add("--json", type=Path, metavar="FILE", help="write the scores here, in metres")
    add("--plot", type=Path, metavar="SVG", help="write the sparsification curves here")
    add("--submission", type=Path, metavar="ZIP", help="write KITTI's test zip instead of scoring")
    add("--overwrite", action="store_true", help="replace output files that exist")
    parser.set_defaults(run=run)


def _predictor(options: argparse.Namespace, data_encoding: str) -> "Predictor":
    from dcjax.evaluation.predictions import saved_predictions
    from dcjax.io.images import read_image
    from dcjax.models.baselines import BASELINES
    from dcjax.models.folder import is_model_or_run, load_trained

    path = Path(options.model).expanduser()
    if options.confidence and (options.model in BASELINES or is_model_or_run(path)):
        raise InputError("--confidence goes with a folder of predictions, not with a model")
    if not is_model_or_run(path):
        if options.refine:
            raise InputError("--refine needs a trained model")
        if options.model in BASELINES:
            return BASELINES[options.model].predict
        encoding = options.prediction_encoding
        return saved_predictions(
            path, data_encoding if encoding is None else encoding, options.confidence
        )
    model = load_trained(path, own_network(options.config))
    return (model.refined(read_image(options.refine)) if options.refine else model).predict


def _check_outputs(options: argparse.Namespace) -> None:
    if options.nyu is not None and options.nyu < 1:
        raise InputError("--nyu needs at least one point")
    if options.submission and (options.json or options.plot or options.proxy):
        raise InputError("the test frames have no labels, so --submission gives no scores")
    if options.plot and options.plot.suffix.lower() != ".svg":
        raise InputError(f"{options.plot}: the plot is written as .svg")
    from dcjax.workflows.batch import check_outputs

    paths = [path for path in (options.json, options.plot, options.submission) if path]
    check_outputs(paths, options.overwrite)
    for path in paths:
        if not path.parent.is_dir():
            raise InputError(f"{path.parent}: no such folder")


def run(options: argparse.Namespace) -> None:
    _check_outputs(options)
    from dcjax.runtime import prepare_process

    prepare_process()
    from dcjax.config import base_config
    from dcjax.console import say
    from dcjax.data.withheld import ProxySource
    from dcjax.datasets.file_source import rig_of
    from dcjax.evaluation import tables
    from dcjax.evaluation.evaluate import evaluate
    from dcjax.evaluation.predictions import write_submission
    from dcjax.io.files import write_atomically, write_json
    from dcjax.models.baselines import BASELINES
    from dcjax.workflows.sources import open_files, with_fixed_points

    data = base_config().data.eval
    data.update(root=options.data, raw_root=options.raw_root, encoding=options.encoding)
    data.images = not options.no_images
    data.split = options.split or ("test" if options.submission else data.split)
    if options.nyu:
        data.sparsifier.update(pattern="nyu", points=options.nyu)
    files = open_files(data, labels=not (options.submission or options.proxy))
    source, predict = with_fixed_points(files, data, True), _predictor(options, files.encoding)
    if options.proxy:
        source = ProxySource(source, rig_of(files))

    if options.submission:
        write_submission(predict, source, options.submission)
        say(f"Wrote {len(source)} frames to {options.submission}.")
        if len(source) != _KITTI_TEST_FRAMES:
            say(f"KITTI's server will refuse it: the test set has {_KITTI_TEST_FRAMES} frames.")
        return

    scores, curves = evaluate(predict, source, by_range=options.proxy)
    yardstick = BASELINES["linear" if options.nyu else "ip_basic"]
    results = {yardstick.title: scores}
    if predict != yardstick.predict:
        results = {
            yardstick.title: evaluate(yardstick.predict, source, by_range=options.proxy).scores
        }
        results[options.model] = scores
    tables.print_results(results, proxy=options.proxy, ranking=True)
    if options.json:
        write_json(options.json, results)
    if options.plot:
        from dcjax.evaluation.figures import sparsification_plot

        if not curves:
            raise InputError(f"{options.model}: has no confidence, so there is nothing to plot")
        write_atomically(options.plot, sparsification_plot(curves))
