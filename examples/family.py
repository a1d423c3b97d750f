"""The manual's pictures of k-means||, mini-batch, bisecting and Canopy. Give a folder to save them there."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.cluster.hierarchy import dendrogram
from sklearn.datasets import make_blobs

from kmeanspp import BisectingKMeans, Canopy, MiniBatchKMeans, kmeans_parallel, kmeans_plusplus

middles = [[0, 0], [5, 1], [1, 6], [12, 8], [16, 3], [17, 10]]
X, groups = make_blobs(900, centers=middles, cluster_std=0.8, random_state=0)


def panels(name, count):
    return plt.subplots(1, count, figsize=(3.6 * count, 2.8), layout="constrained", num=name, squeeze=False)[1][0]


def draw(ax, title, rows, colours, centers):
    ax.scatter(*rows.T, c=colours, s=4, **({} if isinstance(colours, str) else {"cmap": "tab10", "vmin": 0, "vmax": 9}))
    ax.scatter(*centers.T, c="k", s=20)
    ax.set(title=title, xticks=[], yticks=[], xlim=(-5, 22), ylim=(-5, 15), aspect="equal")


left, right = panels("parallel", 2)
draw(left, "k-means++: rows, one by one", X, "0.7", kmeans_plusplus(X, 6, random_state=0)[0])
draw(right, "k-means||: means of candidates", X, "0.7", kmeans_parallel(X, 6, random_state=0))

stream = MiniBatchKMeans(6, random_state=0)
for ax, seen in zip(panels("minibatch", 3), (2, 4, 6), strict=True):
    stream.partial_fit(X[(groups < seen) & (groups >= seen - 2)])
    draw(ax, f"After chunk {seen // 2}", X[groups < seen], stream.predict(X[groups < seen]), stream.cluster_centers_)

left, right = panels("bisecting", 2)
tree = BisectingKMeans(6, random_state=0).fit(X)
draw(left, "Clusters", X, tree.labels_, tree.cluster_centers_)
dendrogram(tree.linkage_, ax=right, color_threshold=0, above_threshold_color="k")
right.set(title="Splits", ylabel="Cost before the split")

(ax,) = panels("canopy", 1)
noisy = np.vstack([X, np.random.default_rng(0).uniform([-4, -4], [21, 14], (15, 2))])
canopy = Canopy(t1=4, t2=2.4, random_state=0).fit(noisy)
kept = canopy.labels_ >= 0
draw(ax, "t2 solid, t1 dashed", noisy[kept], canopy.labels_[kept], canopy.cluster_centers_)
ax.scatter(*noisy[~kept].T, c="k", marker="x", s=12, linewidths=0.8)
for center in canopy.cluster_centers_:
    for radius, style in (canopy.t2_, "-"), (canopy.t1_, "--"):
        ax.add_patch(plt.Circle(center, radius, fill=False, linestyle=style, linewidth=0.6))

for folder in sys.argv[1:]:
    for name in plt.get_figlabels():
        plt.figure(name).savefig(Path(folder) / f"{name}.png", dpi=90)
plt.show()
