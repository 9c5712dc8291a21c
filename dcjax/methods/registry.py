"""The methods that `config.stage1.method` and `config.stage2.method` can name."""

from dcjax.methods import sampled, supervised, synthproj
from dcjax.methods.dcplugin import co_training, common_domain
from dcjax.methods.fslnkd import self_training
from dcjax.methods.method import Method

METHODS: dict[str, dict[str, Method]] = {
    "stage1": {
        "common_domain": common_domain.METHOD,
        "supervised": supervised.METHOD,
        "sampled": sampled.METHOD,
    },
    "stage2": {
        "co_training": co_training.METHOD,
        "self_training": self_training.METHOD,
        "synthproj": synthproj.METHOD,
        "supervised": supervised.CONTROL,
        "averaged": supervised.AVERAGED,
    },
}
