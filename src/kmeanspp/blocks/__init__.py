"""What rows are: dense, sparse, sets."""
