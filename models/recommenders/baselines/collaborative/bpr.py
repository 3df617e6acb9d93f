"""BPR-MF: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009."""

from pydantic import NonNegativeFloat
from torch import Tensor

from winnowrec.models.recommenders.pairwise import FactorConfig, FactorRecommender
from winnowrec.models.settings import Fraction


class BPRConfig(FactorConfig):
    weight_decay: NonNegativeFloat = 2.0
    """Stands in for the paper's L2 penalty."""
    averaging: Fraction = 0.5


class BPR(FactorRecommender[BPRConfig]):
    config_type = BPRConfig

    def embeddings(self) -> Tensor:
        return self.ids
