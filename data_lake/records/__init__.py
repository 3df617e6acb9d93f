"""What the lake records: datasets, runs, champions, studies and answers."""
