import numpy as np
import pytest
import tensorflow as tf

from tfrec.config.stages import Training
from tfrec.layers.embedding import Table
from tfrec.models.optimizer import is_table, make_optimizer
from tfrec.models.relevance import RelevanceHead

from ..layers.reference import close, normal, randomise, run, tensors
from .samples import MODELS, VALUES, ranker, ranking_batch


@pytest.mark.parametrize("name", MODELS)
def test_every_weight_learns_and_tables_get_sparse_gradients(name):
    model, inputs, targets = MODELS[name]()
    inputs = inputs | {"position": np.int32([[0, 1, 2, 3]] * 3)}
    outputs = run(model, inputs)
    if name == "three_tower":
        targets = {name: -values for name, values in outputs.items()}
    inputs, targets = tensors((inputs, targets))
    with tf.GradientTape() as tape:
        loss = model.compute_loss(inputs, targets, model(inputs, training=True))
    tables = {layer.embeddings.ref() for layer in model.submodules if isinstance(layer, Table)}
    assert {weight.ref() for weight in model.weights if is_table(weight)} == tables
    for weight, gradient in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights), strict=True):
        assert gradient is not None and np.isfinite(tf.convert_to_tensor(gradient)).all(), weight.name
        assert isinstance(gradient, tf.IndexedSlices) or not is_table(weight), weight.name


@pytest.mark.parametrize("settings", [{"optimizer": "adam"}, {"optimizer": "adagrad", "clip_norm": 3}], ids=str)
def test_a_step_changes_only_the_embedding_rows_in_its_batch(settings):
    model, (inputs, labels) = ranker(embedding_l2=0.01), ranking_batch()
    run(model, inputs)
    model.compile(make_optimizer(Training(**settings)))
    table = model.joined.blocks["user"].codes.table.embeddings
    # With momentum, the second step would move the first one's rows again.
    for codes in ([[2, 3], [2, 4], [5, 3]], [[6, 7]] * 3):
        before = table.numpy()
        model.train_step(tensors((inputs | {"user_codes": np.int32(codes)}, labels)))
        changed = np.flatnonzero((table.numpy() != before).any(axis=1))
        assert changed.tolist() == np.unique(np.add(codes, [0, 2 + VALUES])).tolist()


def test_a_retrieval_step_changes_only_the_terms_in_its_batch():
    model, inputs, targets = MODELS["mgdspr"]()
    run(model, inputs)
    model.compile(make_optimizer(Training(optimizer="adam")))
    before = model.text.table.embeddings.numpy()
    model.train_step(tensors((inputs, targets)))
    changed = np.flatnonzero((model.text.table.embeddings.numpy() != before).any(axis=1))
    assert changed.tolist() == list(range(2, 14))


def test_the_reported_loss_is_the_mean_over_the_epochs_rows():
    inputs, labels = ranking_batch(requests=11)
    inputs = {name: inputs[name] for name in ("signals", "rising_signals", "prior", "log_weight")}
    model, targets = RelevanceHead([4], dropout=0.0), labels[..., 0]
    model(tensors(inputs))
    randomise(model)
    model.compile(make_optimizer(Training(learning_rate=1e-12)))

    def loss(rows):
        batch = tensors({name: values[rows] for name, values in inputs.items()})
        return float(model.batch_loss(batch, targets[rows], model(batch), None))

    # Two epochs, of 4 + 3 and of 3 + 1 rows.
    rows = tf.data.Dataset.from_tensor_slices((inputs, targets))
    data = rows.take(7).batch(4).concatenate(rows.skip(7).batch(3))
    history = model.fit(data, epochs=2, steps_per_epoch=2, verbose=0).history
    close(history["loss"], [loss(slice(7)), loss(slice(7, 11))])


def test_the_optimizer_is_adam_on_dense_weights_and_adagrad_on_rows():
    optimizer = make_optimizer(
        Training(optimizer="adam", learning_rate=0.1, table_learning_rate=0.3, table_accumulator=0.5)
    )
    optimizer = type(optimizer).from_config(optimizer.get_config())
    dense, table = tf.Variable(tf.zeros([3, 2]), name="kernel"), tf.Variable(tf.zeros([3, 2]), name="embeddings")
    adam, adagrad, momentum, variance, squares = 0, 0, 0, 0, 0.5
    for step in (1, 2, 3):
        slices = normal(3, 2, seed=step)
        gradient = np.array([slices[0] + slices[2], [0, 0], slices[1]])
        optimizer.apply_gradients(
            [
                (tf.constant(gradient, tf.float32), dense),
                (tf.IndexedSlices(*tensors((slices, np.int32([0, 2, 0])))), table),
            ]
        )
        momentum, variance = 0.9 * momentum + 0.1 * gradient, 0.999 * variance + 0.001 * gradient**2
        adam -= 0.1 * momentum / (1 - 0.9**step) / (np.sqrt(variance / (1 - 0.999**step)) + 1e-7)
        squares += gradient**2
        adagrad -= 0.3 * gradient / np.sqrt(squares)
    close(dense.numpy(), adam)
    close(table.numpy(), adagrad)


def test_clipping_sums_a_repeated_row_before_it_takes_the_norm():
    def stepped(clip_norm, slices):
        table = tf.Variable(tf.zeros([1, 1]), name="embeddings")
        gradient = tf.IndexedSlices(tf.constant(slices)[:, None], tf.zeros(len(slices), tf.int32), tf.constant([1, 1]))
        make_optimizer(Training(optimizer="adam", clip_norm=clip_norm, table_accumulator=100)).apply_gradients(
            [(gradient, table)]
        )
        return table.numpy()

    close(stepped(3, [2.0, 2.0]), stepped(None, [3.0]), 1e-7)
