"""Settings, the loop, sampling, checkpoints, ranks and the memory budget, for every method."""
