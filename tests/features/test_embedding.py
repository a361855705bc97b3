import numpy as np
import torch
from sklearn.decomposition import PCA

from pyro_gsnn.features.embedding import Embedding

CPU = torch.device("cpu")


def test_the_embedding_is_the_principal_components():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(300, 60)) * 0.8 ** np.arange(60) + 5).astype(np.float32)
    torch.manual_seed(0)
    points = Embedding.fit(features, 5, CPU, already_scaled=True)(features).numpy()
    expected = PCA(5).fit_transform(features)
    expected /= np.sqrt((expected**2).sum(1).mean())
    np.testing.assert_allclose(points * np.sign((points * expected).sum(0)), expected, atol=2e-3)
