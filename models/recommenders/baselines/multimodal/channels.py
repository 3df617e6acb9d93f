"""The encoder that SLMRec and MMGCL share: a LightGCN for the ids and one for each modality."""

from collections.abc import Sequence

import torch
from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import propagate
from winnowrec.models.layers import Projections, total, xavier
from winnowrec.models.recommenders.pairwise import PairwiseConfig, PairwiseRecommender
from winnowrec.models.sparse import SparseMatrix


class ChannelRecommender[ConfigT: PairwiseConfig](PairwiseRecommender[ConfigT]):
    reads_content = True

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        self.projections = Projections(data, config.width)
        joined = (1 + len(data.modalities)) * config.width
        self.user_readout, self.item_readout = (xavier(joined, config.width) for _ in range(2))

    def channels(self, graph: SparseMatrix) -> list[Tensor]:
        """Every node in each channel, the ids' first. Users start from their ids in all."""
        users = self.sides(self.ids)[0]
        inputs = [self.ids, *(torch.cat([users, items]) for items in self.projections())]
        return [propagate(graph, nodes, self.config.layers) for nodes in inputs]

    def embeddings(self) -> Tensor:
        users, items = zip(*map(self.sides, self.channels(self.graph)), strict=True)
        return torch.cat([read(users, self.user_readout), read(items, self.item_readout)])

    def users_in(self, channels: list[Tensor], users: Tensor) -> list[Tensor]:
        return [channel.index_select(0, users) for channel in channels]

    def items_in(self, channels: list[Tensor], items: Tensor) -> list[Tensor]:
        return [channel.index_select(0, items + self.data.users) for channel in channels]


def read(channels: Sequence[Tensor], readout: Tensor) -> Tensor:
    """A linear map of the channels side by side."""
    parts = zip(channels, readout.chunk(len(channels)), strict=True)
    return total([channel @ weights for channel, weights in parts])
