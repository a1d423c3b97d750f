"""Pick a diversified portfolio from simulated returns: one stock from each group that moves together."""

import matplotlib.pyplot as plt
import numpy as np

from kmeanspp import KMeans

random = np.random.default_rng(0)
sectors = random.choice(6, 120, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.05])
returns = 0.01 * (random.normal(size=(6, 750))[sectors] + 0.5 * random.normal(size=(120, 750)))

# The cosine of two centred series is their correlation.
centred = returns - returns.mean(axis=1, keepdims=True)
model = KMeans(6, metric="cosine", random_state=0).fit(centred)
picks = model.transform(centred).argmin(axis=0)

left, right = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1]
left.imshow(np.corrcoef(returns[np.argsort(model.labels_)]))
left.set_title("Correlations, by cluster")
right.hist(
    [returns[random.choice(120, 6, replace=False)].mean(axis=0).std() for _ in range(500)], 30, label="six at random"
)
right.axvline(returns[picks].mean(axis=0).std(), color="C3", label="one from each cluster")
right.set_xlabel("Daily volatility")
right.legend()
plt.show()
