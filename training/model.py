"""Build the network that a recipe and a data set call for."""

from torch import nn

from gbnet_ros.inference.bundle import Contract

from .networks.crops import CropDetector
from .networks.gbnet import GBNet
from .networks.heads import Backbone, Classifier, Segmenter
from .networks.pae import PAE
from .networks.pyramid import Pyramid
from .networks.segments import SegmentNetwork
from .networks.votes import VoteDetector
from .recipe import Network


def build_model(network: Network, contract: Contract) -> nn.Module:
    backbone: Backbone
    block = network.gbnet if network.backbone == "gbnet" else network.pae
    if contract.normalisation == "segments":
        return SegmentNetwork(network.pae, network.head, len(contract.classes))
    if contract.task == "detect":
        pyramid = Pyramid(network.pyramid, block, network.votes.seeds)
        return VoteDetector(pyramid, network.votes, len(contract.classes))
    if network.pyramid.points:
        backbone = Pyramid(network.pyramid, block)
    elif network.backbone == "gbnet":
        backbone = GBNet(network.gbnet, contract.points, contract.channels)
    else:
        backbone = PAE(network.pae, contract.channels)
    if contract.sees_crops:
        return CropDetector(backbone, network.head, len(contract.classes), *contract.inputs["cues"])
    if contract.task == "classify":
        return Classifier(
            backbone,
            network.head,
            len(contract.classes),
            cues=contract.cues,
            boxes=bool(contract.boxed),
        )
    return Segmenter(backbone, network.head, len(contract.classes), len(contract.categories))
