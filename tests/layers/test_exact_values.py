import numpy as np

from tfrec.layers.exact_values import ExactValues

from .reference import run


def test_only_repeated_values_of_fields_with_few_have_embeddings():
    layer = ExactValues(fields=2, dim=3)
    amounts = np.resize([1.5, 4.0, np.nan], 900)
    amounts[0] = 2.0
    layer.adapt(np.float32([amounts, np.arange(900) // 3]).T)
    vectors = run(layer, np.float32([[1.5, 1], [4, 2], [1.5, 3], [2, 4], [np.nan, 5], [9, 6]]))
    assert vectors[:, 0].any(axis=1).tolist() == [True, True, True, False, False, False]
    assert (vectors[0, 0] == vectors[2, 0]).all()
    assert (vectors[0, 0] != vectors[1, 0]).all()
    assert not vectors[:, 1].any()
