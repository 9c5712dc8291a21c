"""The Flax modules: depth networks, DCPlugin and their layers."""

from dcjax.networks.base import Network, Prediction
from dcjax.networks.cascade import Cascade
from dcjax.networks.compact import Compact
from dcjax.networks.convolution import Conv
from dcjax.networks.fusionnet import FusionNet
from dcjax.networks.guidenet import GuideNet
from dcjax.networks.msg_chn import MsgChn
from dcjax.networks.nlspn import Nlspn
from dcjax.networks.plugin import DCPlugin, Discriminator
from dcjax.networks.spread import Spread

# By the names that configs and the importer use.
NETWORKS: dict[str, Network] = {
    "compact": Compact(),
    "compact_tiny": Compact((8, 8)),
    "spread": Spread(),
    "cascade": Cascade(),
    "cascade_sim": Cascade(usual_depth=13.5, contrast=0.25),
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
    "Spread",
]
