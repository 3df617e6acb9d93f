"""Stands in for a model whose weights were erased, with the lists that it had made."""

from torch import Tensor

from winnowrec.models.data import TrainingData
from winnowrec.models.evaluation import Scorer
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.settings import Settings
from winnowrec.models.sparse import SparseMatrix


class StoredLists(Recommender[Settings]):
    def __init__(self, data: TrainingData, lists: SparseMatrix) -> None:
        """`lists` is users × items, with the scores."""
        super().__init__(Settings(), data)
        self._lists = lists

    def scorer(self) -> Scorer:
        """Popular items follow each user's list."""
        counts = self.data.likes.column_counts.float()
        others = counts / counts.max() - 2 + self._lists.values.min()

        def score(users: Tensor) -> Tensor:
            scores, listed = others.repeat(len(users), 1), self._lists.take(users)
            scores[listed.rows, listed.columns] = listed.values
            return scores

        return score
