"""The Flax modules: depth networks, DCPlugin and their layers."""

from dcjax.networks.base import Network, Prediction
from dcjax.networks.dinov2 import Dinov2
from dcjax.networks.plugin import DCPlugin, Discriminator
from dcjax.networks.published.fusionnet import FusionNet
from dcjax.networks.published.guidenet import GuideNet
from dcjax.networks.published.msg_chn import MsgChn
from dcjax.networks.published.nlspn import Nlspn
from dcjax.networks.small.cascade import Cascade
from dcjax.networks.small.compact import Compact
from dcjax.networks.small.regression import Regression
from dcjax.networks.small.spread import Spread
from dcjax.networks.surfaces.network import Surfaces
from dcjax.ops.convolution import Conv

# By the names that configs and the importer use.
NETWORKS: dict[str, Network] = {
    "compact": Compact(),
    "compact_tiny": Compact((8, 8)),
    "regression": Regression(),
    "regression_raw": Regression(anchored=False),
    "spread": Spread(),
    "cascade": Cascade(),
    "cascade_sim": Cascade(usual_depth=13.5, contrast=0.25),
    "surfaces": Surfaces(),
    "surfaces_large": Surfaces(encoder=Dinov2()),
    "msg_chn": MsgChn(),
    "fusionnet": FusionNet(),
    "guidenet": GuideNet(),
    "guidenet_s": GuideNet(small=True),
    "nlspn": Nlspn(),
    "nlspn18": Nlspn(resnet=18),
    "nlspn_legacy": Nlspn(legacy=True, preserve_input=True),
}

__all__ = [
    "NETWORKS",
    "Cascade",
    "Compact",
    "Conv",
    "DCPlugin",
    "Discriminator",
    "FusionNet",
    "GuideNet",
    "MsgChn",
    "Network",
    "Nlspn",
    "Prediction",
    "Regression",
    "Spread",
    "Surfaces",
]
