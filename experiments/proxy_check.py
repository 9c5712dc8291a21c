"""Does the proxy score rank models as the labels do? Scores several both ways on labelled frames.

python experiments/proxy_check.py DATA ip_basic linear RUN RUN/stages/stage1 ... [--encoding kitti]
"""

import argparse

from scipy.stats import kendalltau

import dcjax
from dcjax.data.withheld import ProxySource
from dcjax.datasets.registry import open_data
from dcjax.evaluation.evaluate import evaluate
from dcjax.evaluation.tables import print_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="KITTI, or a plain folder with labels")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--encoding", default="")
    parser.add_argument("--no-images", action="store_true")
    options = parser.parse_args()
    frames = open_data(
        options.data,
        labels=True,
        encoding=options.encoding,
        split="val_selection",
        images=not options.no_images,
    )
    sources = {
        "Labels": frames,
        "Proxy": ProxySource(frames),
        "Unfiltered proxy": ProxySource(frames, filtered=False),
    }
    models = [dcjax.load(name) for name in options.models]
    columns = {}
    for title, source in sources.items():
        scores = [evaluate(model.predict, source).scores for model in models]
        columns |= {(title, key): [1000 * each[key] for each in scores] for key in ("rmse", "mae")}
    rows = [["mm", *(f"{title}, {key.upper()}" for title, key in columns)]]
    for index, name in enumerate(options.models):
        rows.append([name, *(f"{values[index]:.1f}" for values in columns.values())])
    agreement = (kendalltau(x, columns["Labels", key]).statistic for (_, key), x in columns.items())
    print_rows([*rows, ["Kendall's tau with the labels", *(f"{tau:.2f}" for tau in agreement)]])


if __name__ == "__main__":
    main()
