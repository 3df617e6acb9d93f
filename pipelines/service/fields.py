"""What several request bodies have in common."""

from winnowrec.data_lake.ids import IdField

Id = IdField
