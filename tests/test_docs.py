import re
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from tfrec.config import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "BUILD_NOTES.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "training/README.md"]


def keys_of(model):
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation)


def test_every_setting_is_in_the_manual():
    quoted = " ".join(code for page in PAGES for code in re.findall(r"`([^`\n]+)`", page.read_text(encoding="utf-8")))
    assert set(keys_of(Config)) - set(re.findall(r"\w+", quoted)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_relevance_example_is_a_config():
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/retrieval.md").read_text(encoding="utf-8"), re.DOTALL)
    config = Config.model_validate({"events": {"path": "events.csv", "item": "sku"}} | yaml.safe_load(example))
    assert config.relevance.blocked_for == {"baby food": ["sku-7"]}


def test_the_simulated_shops_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/simulated-shop.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(example.replace("requests=12000", "requests=500"), {})
    assert (tmp_path / "shop/config.yaml").exists()
