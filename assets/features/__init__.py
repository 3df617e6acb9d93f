"""Each modality's vectors, the graphs of neighbours, and their noisy copies."""
