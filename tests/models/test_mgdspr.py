import numpy as np
import pytest

from ..layers import reference
from ..layers.reference import close, linear, mean, run, tensors, unit
from .samples import VALUES, category, mgdspr, retrieval_batch, schema_with

# The paper's towers see no profile and no scene.
PAPER_SCHEMA = schema_with({"user": [category("id")], "scene": []})


def paper(**settings):
    return mgdspr(PAPER_SCHEMA, **{"preset": "paper", "dim": 8, "width": 8} | settings)


def embedded(embedding, codes):
    """Each field's vectors, by name."""
    tables = embedding.table.embeddings.numpy().reshape(len(embedding.fields), 2 + VALUES, -1)
    columns = [field.name for field in PAPER_SCHEMA.discrete("item")]
    return {
        field.name: table[codes[:, columns.index(field.name)]]
        for field, table in zip(embedding.fields, tables, strict=True)
    }


def paper_user_vector(model, inputs, row):
    def real(ids):
        return ids[ids > 0]

    table, behaviour, settings = model.text.table.embeddings.numpy(), model.behaviour, model.settings
    past_queries = np.array([mean(table[real(words)]) for words in inputs["past_query_words"][row] if words.any()])
    characters, pairs, words = (real(inputs[f"query_{name}"][row]) for name in ("characters", "pairs", "words"))
    q_mgs = reference.granularities(model.query_unit, characters, pairs, table[words], past_queries)

    oldest_first = np.flatnonzero(inputs["history_real"][row])[::-1]
    index, ages, actions = (inputs[f"history_{name}"][row, oldest_first] for name in ("index", "ages", "actions"))
    realtime, short, long = ages <= 1 / 24, (ages > 1 / 24) & (ages <= 10), (ages > 10) & (ages <= 30)
    attributes = embedded(behaviour.attributes, inputs["item_codes"][index])
    items = linear(behaviour.join, np.hstack(list(attributes.values())))
    four = np.stack([attributes[name] for name in attributes if name != "top_category"], axis=1)
    zero = settings.zero_vector
    h_real = reference.sequence_branch(behaviour.sequences["realtime"], q_mgs, items[realtime], True, zero)
    h_short = reference.sequence_branch(behaviour.sequences["short_term"], q_mgs, items[short], False, zero)
    h_long = reference.long_term_branch(
        behaviour.long_term, q_mgs, four[long], actions[long] > 0, settings.long_term_form, zero
    )

    rows = np.vstack([model.cls.numpy(), q_mgs, h_real, h_short, h_long])
    assert len(rows) == 1 + 4 * 6
    return linear(model.to_vector, reference.self_attention(model.fusion, rows)[0])


@pytest.mark.parametrize("settings", [{}, {"long_term_form": "per_action"}, {"zero_vector": False}], ids=str)
def test_the_papers_user_tower(settings):
    model, (inputs, _) = paper(**settings), retrieval_batch(PAPER_SCHEMA)
    found = run(model, inputs)["users"]
    close(found, [paper_user_vector(model, inputs, row) for row in range(3)])


def test_the_papers_item_tower():
    model, (inputs, _) = paper(), retrieval_batch(PAPER_SCHEMA)
    found, table = run(model, inputs)["items"], model.text.table.embeddings.numpy()
    titles = np.array([mean(table[words[words > 0]]) for words in inputs["item_words"]])
    close(
        found,
        embedded(model.item_tower.ids, inputs["item_codes"])["id"] + np.tanh(linear(model.item_tower.title, titles)),
    )


@pytest.mark.parametrize("log_q", [True, False])
def test_the_loss_is_a_softmax_over_the_candidates_alone(log_q):
    model, (inputs, targets) = mgdspr(temperature=0.5, hard_negatives=0, log_q=log_q), retrieval_batch()
    outputs = run(model, inputs)
    p = reference.softmax(outputs["users"] @ outputs["items"][:4].T / 0.5 - inputs["log_q"] * log_q)
    close(model.batch_loss(*tensors((inputs, targets, outputs)), None), -np.log(p[range(3), targets]).mean())


def test_untrained_it_is_a_keyword_search():
    model, (inputs, _) = mgdspr(dim=64), retrieval_batch()
    outputs = model(tensors(inputs | {"history_real": inputs["history_real"] & False}))
    assert np.argmax(outputs["users"].numpy() @ outputs["items"].numpy().T, axis=1)[:2].tolist() == [0, 2]
    assert np.isfinite(outputs["users"]).all()


def test_an_id_counts_only_if_it_was_seen_often_enough():
    seldom = category("id").model_copy(update={"at_least": [3, 2, 1]})
    schema = schema_with({"item": [seldom]})
    inputs, _ = retrieval_batch(schema)
    inputs |= {"item_codes": np.int32([[2], [3], [4], [1], [0], [2]])}
    inputs |= {"item_terms": np.int32([5] * 6), "item_term_owners": np.arange(6, dtype=np.int32)}
    model = mgdspr(schema, min_count=3, cosine=True)
    found = run(model, inputs)["items"]
    close(found[1:5], np.tile(unit(model.text.table.embeddings.numpy()[5]), (4, 1)))
    assert np.abs(found[0] - found[1]).max() > 1e-3


def test_a_user_vector_does_not_depend_on_padding_or_on_the_batch():
    model, (inputs, _) = mgdspr(), retrieval_batch()
    together = run(model, inputs)["users"]
    alone = {
        name: values[1:2] for name, values in inputs.items() if name.startswith(("user", "scene", "query", "past"))
    }
    alone |= {name: values[1:2, :2] for name, values in inputs.items() if name.startswith("history")}
    close(model(tensors(inputs | alone))["users"], together[1:2])


@pytest.mark.parametrize(
    ("schema", "settings", "unused"),
    [
        (schema_with(has_query=False), {}, ("query", "past_query")),
        (schema_with(has_query=False, text_columns=[]), {}, ("query", "past_query", "item_term", "item_words")),
        (schema_with({"user": []}), {}, ("history", "past_query")),
        (schema_with(has_time=False), {"granularities": ["history", "mix"]}, ("history", "past_query")),
        (schema_with(), {"branches": [], "simple_paths": False}, ("history",)),
    ],
    ids=["feed", "feed without titles", "plain search", "no time", "no branches"],
)
def test_parts_that_are_absent_need_no_inputs(schema, settings, unused):
    inputs, _ = retrieval_batch(schema)
    model = mgdspr(schema, cosine=True, **settings)
    users = run(model, {name: values for name, values in inputs.items() if not name.startswith(unused)})["users"]
    close(np.linalg.norm(users, axis=1), np.ones(3))
    assert np.abs(users[0] - users[1]).max() > 1e-3
