"""blend: candidates from several signals, ordered by a learned ranker."""
