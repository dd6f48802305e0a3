import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrec.config import Config, dump_config, load_config
from tfrec.config.tables import Condition, Events, Items, Task, Users
from tfrec.errors import UserError

MANUAL = (Path(__file__).parents[2] / "docs/your-data.md").read_text(encoding="utf-8")
names = st.sampled_from(["no", "007", "1e3", "null", "~", "a: b", "#", "2026-01-01"]) | st.text(min_size=1, max_size=6)


@given(
    names,
    names,
    st.sampled_from([Path("/a.csv"), [Path("/a"), Path("/b/*.csv")], {"train": Path("/a.csv")}]),
    st.booleans(),
)
def test_resolved_configs_round_trip(write, column, value, path, lists):
    config = Config(
        events={
            "path": path,
            "item": column,
            "lists": lists,
            "where": {column: value},
            "missing": value,
            "separator": "tab",
        },
        items={"title": [column, value], "features": {column: "tags"}},
        tasks={"click": {"column": column, "equals": value, "weight": 1e-7}},
    )
    assert load_config(write("config.yaml", dump_config(config))) == config


def places_in(section, keys=()):
    for key, value in section.items():
        yield (*keys, key)
        if isinstance(value, dict):
            yield from places_in(value, (*keys, key))


WHOLE = dump_config(Config(events={"item": "a", "where": {"b": 1}}, tasks={"click": {"column": "c"}}))
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | names,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=100)
@given(st.sampled_from(list(places_in(yaml.safe_load(WHOLE)))), anything)
def test_any_value_of_any_key_is_taken_or_refused_with_a_message(write, keys, value):
    section = given = yaml.safe_load(WHOLE)
    for key in keys[:-1]:
        section = section[key]
    section[keys[-1]] = value
    try:
        config = load_config(write("config.yaml", yaml.safe_dump(given)))
    except UserError as error:
        assert "config.yaml" in str(error)
    else:
        assert load_config(write("config.yaml", dump_config(config))) == config


def test_yaml_does_not_reinterpret_names_and_values(write, tmp_path):
    text = "events: {path: a.csv, item: no, where: {shop: 007, at: 12:30}, missing: [NULL]}\nranker:\nseed: 010\n"
    config = load_config(write("config.yaml", text))
    assert (config.events.path, config.events.item, config.seed) == (tmp_path / "a.csv", "no", 10)
    assert [condition.equals for condition in config.events.where.values()] == ["007", "12:30"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a config"),
        ("events: [", "Cannot read"),
        ("events:\n\titem: a", "(?s)line 2.*has a tab"),
        ("name:\u00a0shop\nevents: {item: a}", "(?s)line 2.*no-break space"),
        ("name: café\nevents: {item: a}", "name: 'café' goes into URLs"),
        ("event: {item: a}", "event: unknown key. Did you mean 'events'"),
        ("events: {item: a, usr: b}", "events.usr: unknown key. Did you mean 'user'"),
        ("events: {item: a}\ntasks: {buy: {column: b, givn: c}}", "tasks.buy.givn: unknown key. Did you mean 'given'"),
        ("events: {item: a}\nretrieval: {windows: {zzz: 1}}", "The keys here are anchor"),
        ("events: {item: a, features: {b: numeric}}", "events.features.b: .*'number'.*not 'numeric'"),
        ("events: {item: a, path: ~$log.csv}", "events.path is not a usable path"),
        ("events: {item: a, item: b}", "'item' is given twice"),
        ("events: {item: a, encoding: klingon}", "not an encoding"),
        ("events: {item: a, type: b}", "go together"),
        ("events: {item: a, path: {monday: a.csv}}", "keys of `path`"),
        ("events: {item: a}\nusers: {audience: [age]}", "not a category"),
        ("events: {item: a}\nfeatures: {time_zone: Asia/Shangai}", "Did you mean 'Asia/Shanghai'"),
    ],
)
def test_mistakes_name_the_key(write, text, message):
    with pytest.raises(UserError, match=message):
        load_config(write("config.yaml", text))


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, flags=re.DOTALL))
def test_the_manuals_examples_load(write, example):
    assert load_config(write("config.yaml", example)).events.path


@pytest.mark.parametrize("section", [Events, Items, Users, Task, Condition])
def test_the_manual_has_every_key(section):
    assert [key for key in section.model_fields if f"`{key}`" not in MANUAL] == []
