"""Dense vectors on a GPU. Only the GPU back end imports this."""
