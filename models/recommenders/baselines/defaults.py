"""The defaults that the published baselines start from."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from winnowrec.models.recommenders.pairwise import PairwiseConfig
from winnowrec.models.settings import Fraction

WITHOUT_CONTRAST = {"w/o contrast": {"contrast_weight": 0.0}}


class BaselineConfig(PairwiseConfig):
    """Weight decay stands in for each paper's L2 penalty."""

    layers: NonNegativeInt = 2
    weight_decay: NonNegativeFloat = 0.5
    patience: PositiveInt = 6
    network_rate: PositiveFloat = 0.3
    averaging: Fraction = 0.5


class ContrastConfig(BaselineConfig):
    contrast_weight: NonNegativeFloat = 0.01
    """Of the contrastive loss, as a mean over nodes."""
    temperature: PositiveFloat = 0.2
