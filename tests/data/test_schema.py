from collections import Counter

import numpy as np
import pytest

from tfrec.errors import UserError
from tfrec.features.fields import FIRST_CODE

from .logs import ITEMS, MINUTE, START, random_row


@pytest.fixture
def train(rows):
    return [row for row in rows if row["split"] == "train"]


def test_vocabularies_are_ordered_by_training_rows(prepared, train):
    counts = Counter(row["item"] for row in train)
    assert prepared.vocabularies["item/id"].to_list() == sorted(counts, key=lambda item: (-counts[item], item))
    for min_count in (1, 10, 13, 100):
        frequent = sum(count >= min_count for count in counts.values())
        assert prepared.schema.fields["item"][0].size(min_count) == FIRST_CODE + frequent


def test_coverage_is_the_share_of_training_rows_with_a_value(prepared, train):
    category = next(field for field in prepared.schema.fields["item"] if field.name == "category")
    assert category.coverage == pytest.approx(
        np.mean([bool(ITEMS.get(row["item"], {}).get("category")) for row in train])
    )
    (device,) = prepared.schema.fields["scene"]
    counts = Counter(row["device"] for row in train)
    assert device.coverage == pytest.approx(1 - counts[None] / len(train))
    assert counts[device.commonest] == max(counts.values())


def test_a_conditional_tasks_prior_is_given_its_parent(prepared, train):
    click, buy = prepared.schema.tasks
    assert (click.parent, buy.parent) == (None, 0)
    assert click.prior == click.rate == pytest.approx(np.mean([row["click"] for row in train]))
    assert buy.rate == pytest.approx(np.mean([row["buy"] for row in train]))
    assert buy.prior == pytest.approx(np.mean([row["buy"] for row in train if row["click"]]))


def test_a_task_of_one_class_is_refused(prepared_from, rows):
    with pytest.raises(UserError, match="'buy' needs both"):
        prepared_from([row | {"buy": row["click"] if row["split"] == "train" else 0} for row in rows])


@pytest.mark.parametrize(("items", "repeated"), [(2000, False), (500, True)])
def test_the_log_shows_whether_people_come_back_to_an_item(prepared_from, items, repeated):
    rng = np.random.default_rng(0)
    rows = [random_row(rng, START + at * MINUTE, "train", user="ann", item=f"i{at % items}") for at in range(1000)]
    assert prepared_from(rows, tasks={}, items={}).schema.tasks[0].repeated is repeated
