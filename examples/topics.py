"""Topics in short texts, here made up from four vocabularies."""

import matplotlib.pyplot as plt
import numpy as np

from kmeanspp import JaccardKMeans

vocabularies = [
    "goal match league striker penalty coach season",
    "rain storm forecast wind flood warning coast",
    "vote election senate ballot campaign poll debate",
    "recipe oven butter flour dough garlic sauce",
]
everyday = "today big new great news time people week"
random = np.random.default_rng(0)
texts = [
    " ".join([*random.choice(topic.split(), 3), *random.choice(everyday.split(), 2)])
    for topic in random.choice(vocabularies, 800, p=[0.4, 0.3, 0.2, 0.1])
]

model = JaccardKMeans(4, random_state=0).fit(texts)
plt.figure(layout="constrained")
plt.barh([", ".join(tokens) for tokens in model.top_tokens(4)], np.bincount(model.labels_[model.labels_ >= 0]))
plt.xlabel("Texts")
plt.show()
