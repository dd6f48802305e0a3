"""The papers' building blocks in NumPy, one example at a time and without padding. Layers lend only their weights."""

import numpy as np
import tensorflow as tf


def close(found, expected, tolerance=1e-4):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def first(lengths):
    """A mask of each row's first so many places."""
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


def tensors(values):
    return tf.nest.map_structure(tf.convert_to_tensor, values)


def randomise(layer, scale=0.4):
    """Weights that start at zero would hide mistakes."""
    for seed, weight in enumerate(layer.trainable_weights):
        weight.assign(scale * normal(*weight.shape, seed=seed + 100))


def run(layer, *inputs):
    """The layer's output with random weights."""
    layer(*tensors(inputs))
    randomise(layer)
    return tf.nest.map_structure(np.asarray, layer(*tensors(inputs)))


def sigmoid(x):
    return 1 / (1 + np.exp(-np.float64(x)))


def softmax(x):
    exponentials = np.exp(np.float64(x) - np.max(x, axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def unit(x):
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def mean(rows):
    return rows.sum(axis=0) / max(len(rows), 1)


def linear(layer, x):
    return x @ layer.kernel.numpy() + layer.bias.numpy()


def mlp(layer, x):
    for hidden in layer.hidden:
        x = np.maximum(linear(hidden, x), 0)
    return linear(layer.out, x) if layer.out else x


def attend(queries, states, zero_vector=True):
    """softmax(Q [0; S]^T) [0; S]"""
    if zero_vector or not len(states):
        states = np.vstack([np.zeros(queries.shape[-1]), *states])
    return softmax(queries @ states.T) @ states


def self_attention(layer, x):
    if not len(x):
        return x
    parts = (np.split(linear(each, x), layer.heads, axis=1) for each in (layer.to_query, layer.to_key, layer.to_value))
    heads = [softmax(q @ k.T / np.sqrt(q.shape[1])) @ v for q, k, v in zip(*parts, strict=True)]
    return x + linear(layer.to_output, np.hstack(heads))


def residual_lstm(layer, x):
    for kernel, bias in zip(layer.kernels, layer.biases, strict=True):
        h = c = np.zeros(x.shape[1])
        states = []
        for step in x:
            i, f, g, o = np.split(np.hstack([step, h]) @ kernel.numpy() + bias.numpy(), 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            states.append(h)
        x = x + np.reshape(states, x.shape)
    return x


def sequence_branch(layer, queries, items, recurrent, zero_vector=True):
    states = residual_lstm(layer.lstm, items) if recurrent else items
    return attend(queries, self_attention(layer.self_attention, states), zero_vector)


def long_term_branch(layer, queries, attributes, actions, form, zero_vector=True):
    """`attributes` is [items, attributes, d], and `actions` [items, actions]."""
    means = [attributes[taken].mean(axis=0) for taken in actions.T if taken.any()]
    if form == "per_action":
        return attend(queries, np.array([linear(layer.to_action, each.ravel()) for each in means]), zero_vector)
    by_attribute = (np.array([each[at] for each in means]) for at in range(attributes.shape[1]))
    return sum(attend(queries, states, zero_vector) for states in by_attribute)


def transformer(layer, words):
    states = unit(self_attention(layer.attention, words + layer.positions.numpy()[: len(words)]))
    return unit(states + mlp(layer.feed_forward, states))


def granularities(layer, characters, pairs, words, past_queries):
    """Q_mgs, from the ids of characters and pairs and the vectors of words and earlier queries."""
    q_1gram = mean(layer.tables["characters"].embeddings.numpy()[characters])
    q_2gram = mean(layer.tables["pairs"].embeddings.numpy()[pairs])
    q_seg = mean(words)
    q_seg_seq = mean(transformer(layer.transformer, words))
    q_his_seq = attend(q_seg, past_queries, zero_vector=False)
    q_mix = q_1gram + q_2gram + q_seg + q_seg_seq + q_his_seq
    return np.stack([q_1gram, q_2gram, q_seg, q_seg_seq, q_his_seq, q_mix])
