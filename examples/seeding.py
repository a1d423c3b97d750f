"""Why seeding matters: Lloyd's iterations never escape a bad start."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from kmeanspp import KMeans

corners = np.array([[0, 0], [0, 1], [4, 0], [4, 1]])
blobs, _ = make_blobs(1500, centers=3 * np.indices((5, 5)).reshape(2, -1).T, cluster_std=0.35, random_state=0)
fits = {
    "Both seeds on a short side": (corners, KMeans(2, init=corners[:2])),
    "k-means++": (corners, KMeans(2, refine=False, random_state=0)),
    "Random seeds": (blobs, KMeans(25, init="random", n_init=1, random_state=0)),
    "k-means++, refined": (blobs, KMeans(25, random_state=0)),
}
for ax, (title, (X, model)) in zip(plt.subplots(2, 2, layout="constrained")[1].flat, fits.items(), strict=True):
    ax.scatter(*X.T, c=model.fit_predict(X), cmap="tab20", s=60 if X is corners else 4)
    ax.scatter(*model.cluster_centers_.T, c="k", marker="x")
    ax.set(title=f"{title}: cost {model.inertia_:.0f}", xticks=[], yticks=[])
plt.show()
