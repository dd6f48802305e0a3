import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs/tuning.md").read_text(encoding="utf-8")


def test_the_manuals_examples_run(table, write_table, monkeypatch):
    monkeypatch.chdir(write_table(table, ranker={"epochs": 1}).parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(example.replace("max_trials=30", "max_trials=2").replace("max_epochs=9", "max_epochs=1"), names)
    assert names["config"].ranker.epochs == 1
    assert 2 <= names["tuner"].get_best_hyperparameters()[0]["experts"] <= 8
