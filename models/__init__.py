"""The mathematics: features, graphs, recommenders, training and evaluation."""
