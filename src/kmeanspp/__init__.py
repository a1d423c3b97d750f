"""The k-means family: better clusters, several times faster, with exact labels."""
