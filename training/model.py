"""Build the network that a recipe and a data set call for."""

from torch import nn

from gbnet_ros.inference.bundle import Contract

from .networks.gbnet import GBNet
from .networks.heads import Backbone, Classifier, Segmenter
from .networks.pae import PAE
from .recipe import Network


def build_model(network: Network, contract: Contract) -> nn.Module:
    backbone: Backbone
    if network.backbone == "gbnet":
        backbone = GBNet(network.gbnet, contract.points, contract.channels)
    else:
        backbone = PAE(network.pae, contract.channels)
    if contract.task == "classify":
        return Classifier(
            backbone,
            network.head,
            len(contract.classes),
            cues=contract.cues,
            boxes=bool(contract.boxed),
        )
    return Segmenter(backbone, network.head, len(contract.classes), len(contract.categories))
