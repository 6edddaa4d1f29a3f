"""The held-out benchmark: what to train, the training, and the rows that it stores."""
