"""VBPR: He and McAuley, "Visual Bayesian Personalized Ranking from Implicit Feedback", AAAI 2016.

It reads every modality, side by side, and has no bias terms, as in the field's comparisons.
Shortcut: features are reduced.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from winnowrec.models.data import TrainingData
from winnowrec.models.layers import Projections, total, xavier
from winnowrec.models.recommenders.pairwise import FactorConfig, FactorRecommender
from winnowrec.models.settings import Fraction


class VBPRConfig(FactorConfig):
    network_rate: PositiveFloat = 0.1
    network_decay: NonNegativeFloat = 20.0
    weight_decay: NonNegativeFloat = 2.0
    """Stands in for the paper's L2 penalty."""
    averaging: Fraction = 0.5


class VBPR(FactorRecommender[VBPRConfig]):
    config_type = VBPRConfig
    reads_content = True

    def __init__(self, config: VBPRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.tastes = xavier(data.users, config.width)
        self.projections = Projections(data, config.width)

    def tables(self) -> list[nn.Parameter]:
        return [self.ids, self.tastes]

    def embeddings(self) -> Tensor:
        """The score is γ_u · γ_i + θ_u · E f_i."""
        if not self.data.modalities:
            return self.ids
        return torch.cat([self.ids, torch.cat([self.tastes, total(self.projections())])], 1)
