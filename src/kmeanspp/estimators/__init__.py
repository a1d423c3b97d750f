"""The scikit-learn front: validation, parameters and fitted attributes."""
