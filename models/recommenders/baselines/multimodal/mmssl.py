"""MMSSL: Wei et al., "Multi-Modal Self-Supervised Learning for Recommendation", WWW 2023.

Shortcuts: features are reduced; the critic sees a few users' relations to the most liked items,
not to all; attention has one head; and the contrast is within part of a batch.
"""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import gumbel_softmax

from winnowrec.models.data import TrainingData
from winnowrec.models.graphs import bipartite, row_means, strongest_links
from winnowrec.models.layers import Dropout, Projections, total, unit, xavier
from winnowrec.models.losses import contrast
from winnowrec.models.recommenders.baselines.defaults import WITHOUT_CONTRAST, ContrastConfig
from winnowrec.models.recommenders.pairwise import PairwiseRecommender, Triples
from winnowrec.models.settings import Fraction
from winnowrec.models.sparse import SparseMatrix

_CRITIC_USERS, _CRITIC_ITEMS, _CRITIC_WIDTH = 128, 1024, 64
_REAL_SHARPNESS = 10.0


class MMSSLConfig(ContrastConfig):
    layers: NonNegativeInt = 3
    network_rate: PositiveFloat = 1.0
    contrast_weight: NonNegativeFloat = 0.005
    temperature: PositiveFloat = 0.5
    dropout: Fraction = 0.4
    """Of the projected features."""
    links: PositiveInt = 5
    """The items that each modality's generated relations give a user."""
    adversarial_weight: NonNegativeFloat = 0.01
    content_weight: NonNegativeFloat = 0.55
    """The length of each modality's part of an embedding."""
    relation_weight: NonNegativeFloat = 0.1
    """The length of what the generated relations add to an id embedding."""


class _Critic(nn.Module):
    """A Wasserstein critic with a gradient penalty."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(items, _CRITIC_WIDTH), nn.LeakyReLU(0.2), nn.Linear(_CRITIC_WIDTH, 1)
        )

    def own_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        between = real.lerp(fake, torch.rand_like(real[:, :1])).requires_grad_()
        (slopes,) = torch.autograd.grad(self.network(between).sum(), between, create_graph=True)
        gap: Tensor = self.network(fake).mean() - self.network(real).mean()
        penalty: Tensor = (slopes.norm(dim=1) - 1).square().mean()
        return gap + penalty

    def generator_loss(self, fake: Tensor) -> Tensor:
        """Leaves the critic's weights alone, so that one step can train both players."""
        frozen = {name: weights.detach() for name, weights in self.network.named_parameters()}
        verdicts: Tensor = functional_call(self.network, frozen, fake)
        return -verdicts.mean()


class MMSSL(PairwiseRecommender[MMSSLConfig]):
    config_type = MMSSLConfig
    reads_content = True
    ablations = {"w/o ASL": {"adversarial_weight": 0.0}, **WITHOUT_CONTRAST}

    def __init__(self, config: MMSSLConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.projections = Projections(data, config.width)
        self.dropout = Dropout(config.dropout)
        self.attention = xavier(config.width, config.width)
        most_liked = data.likes.column_counts.argsort(descending=True, stable=True)
        self.critic_items = most_liked[:_CRITIC_ITEMS].sort().values
        self.critic = _Critic(len(self.critic_items))
        self.relations: list[SparseMatrix] = []

    def rewire(self) -> None:
        self.relations = [
            row_means(bipartite(strongest_links(*self.sides(view), self.config.links)))
            for view in self._content()
        ]

    def embeddings(self) -> Tensor:
        return self._fused(self._content(), [graph @ self.ids for graph in self.relations])

    def loss(self, triples: Triples) -> Tensor:
        config, content, users = self.config, self._content(), triples.distinct[0]
        related = [graph @ self.ids for graph in self.relations]
        nodes = self._fused(content, related)
        loss, anchors = self.ranking_loss(triples, nodes), nodes.index_select(0, users)
        real = self._real_relations(nodes.detach(), users[:_CRITIC_USERS])
        for view, neighbours in zip(content, related, strict=True):
            agreement = contrast(neighbours.index_select(0, users), anchors, config.temperature)
            fake = self._relations(view, users[:_CRITIC_USERS])
            loss = loss + config.contrast_weight * agreement
            loss = loss + config.adversarial_weight * self.critic.generator_loss(fake)
            loss = loss + self.critic.own_loss(real, fake.detach())
        return loss

    def _content(self) -> list[Tensor]:
        """The generator: users gather their items' features, and items their users'."""
        users = [self.user_items @ self.dropout(items) for items in self.projections()]
        return [unit(torch.cat([each, self.user_items.transposed @ each])) for each in users]

    def _fused(self, content: list[Tensor], related: list[Tensor]) -> Tensor:
        config = self.config
        if not content:
            return self.propagated(self.ids)
        start = self.ids.add(unit(self._attended(related)), alpha=config.relation_weight)
        return self.propagated(start).add(total(content), alpha=config.content_weight)

    def _attended(self, views: list[Tensor]) -> Tensor:
        """Self-attention between a node's modalities, in one head, summed over them."""
        queries = [view @ self.attention / view.shape[1] ** 0.5 for view in views]
        logits = [torch.stack([(query * key).sum(1) for key in views]) for query in queries]
        shares = total([each.softmax(0) for each in logits]).unsqueeze(2)
        return total([*map(torch.mul, shares, views)])

    def _relations(self, nodes: Tensor, users: Tensor) -> Tensor:
        """The users' cosines to the critic's items, as unit rows."""
        rows = nodes.index_select(0, torch.cat([users, self.critic_items + self.data.users]))
        left, right = unit(rows).tensor_split([len(users)])
        return unit(left @ right.T)

    def _real_relations(self, nodes: Tensor, users: Tensor) -> Tensor:
        """The likes made dense, or the critic could tell them by their zeros."""
        likes = self.data.likes.take(users).within(self.critic_items).dense()
        return unit(gumbel_softmax(_REAL_SHARPNESS * likes) + self._relations(nodes, users))
