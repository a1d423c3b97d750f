"""Colour quantisation: paint a photograph with a palette of its own."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

from kmeanspp import KMeans

photograph = load_sample_image("china.jpg")
axes = plt.subplots(1, 3, figsize=(12, 3), layout="constrained", subplot_kw={"xticks": [], "yticks": []})[1]
axes[0].imshow(photograph)
axes[0].set_title("As taken")
for ax, n_colours in zip(axes[1:], (32, 6), strict=True):
    model = KMeans(n_colours, random_state=0).fit(photograph.reshape(-1, 3))
    ax.imshow(model.cluster_centers_[model.labels_].reshape(photograph.shape) / 255)
    ax.set_title(f"{n_colours} colours")
plt.show()
