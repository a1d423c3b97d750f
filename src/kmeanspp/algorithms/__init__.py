"""The algorithms, each written once for every kind of block and data set."""
