"""Group photographs by where they were taken. On the sphere, a trip across the date line stays together."""

import matplotlib.pyplot as plt
import numpy as np

from kmeanspp import KMeans

trips = np.array([[48.9, 2.4], [40.7, -74.0], [35.7, 139.7], [-16.8, 180.0], [-33.9, 18.4]])  # The fourth is Fiji.
random = np.random.default_rng(0)
latitude, longitude = np.radians(trips[random.integers(5, size=600)] + random.normal(0, 2, (600, 2))).T

on_sphere = np.column_stack(
    [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
)
model = KMeans("auto", metric="cosine", random_state=0).fit(on_sphere)

ax = plt.subplot(projection="hammer", title=f"{model.n_clusters_} trips")
ax.scatter(np.arctan2(on_sphere[:, 1], on_sphere[:, 0]), latitude, c=model.labels_, cmap="tab10", s=8)
ax.grid()
plt.show()
