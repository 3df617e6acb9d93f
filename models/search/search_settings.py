"""The search's settings. Importing them imports no torch."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from winnowrec.models.settings import Proportion, Settings

Share = Annotated[float, Field(gt=0, le=1)]


class SearchSettings(Settings):
    rounds: PositiveInt = 5
    """With `generations` and `population`, this is the budget FEs_max. A person may go on."""
    shown: PositiveInt = 10
    """N, the items in a round."""
    population: Annotated[int, Field(ge=2)] = 50
    generations: PositiveInt = 1
    """Of the estimation of distribution, in each round."""
    adaptive: bool = True
    """False is "w/o Adaptive": `sr` and `cs` stay fixed, and there is no archive."""
    sr_max: Share = 0.4
    sr_min: Share = 0.1
    archive: NonNegativeInt = 2
    """l, the earlier generations that count in the covariance."""
    sr: Share = 0.2
    cs: Share = 0.4
    managed: bool = True
    """Whether a user's model is updated when it predicts the answers badly."""
    accuracy_threshold: Proportion = 0.5
    update_step: NonNegativeFloat = 1.0
    """How far an update moves items of like genotype, in deviations of a user's scores."""
    companion_step: NonNegativeFloat = 4.0
    """The same for items that come close to the answered ones in people's histories."""
    simulated_users: PositiveInt = 1000
    """A simulation takes at most this many, the same ones for every method and seed."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.sr_min > self.sr_max or self.sr > self.cs:
            raise ValueError("sr_min must be at most sr_max, and sr at most cs")
        return self
