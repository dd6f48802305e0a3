"""The manual's examples of serving, on the trained shop."""

import json
import re
import shlex
from pathlib import Path
from urllib.request import Request, urlopen

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_recommender_example(shop_run, version, copy_run):
    run, names = copy_run(shop_run.path, {}), {}
    exec(examples("live.md", "python")[0].replace('"RUN"', repr(str(run))), names)
    assert len(names["top"].item_ids) == 10
    assert (run / "deleted-users.txt").read_text().split() == ["u2"]


def test_the_client_example(live_server):
    example, names = examples("serving.md", "python")[0], {}
    exec(example.replace('"127.0.0.1:8500", "tfrec", timeout=2', f'"{live_server[0].address}", "shop"'), names)
    assert names["scores"].shape == (1, len(names["candidates"].item_ids))


def test_the_curl_examples(live_server):
    lines = [
        line for page in ("live.md", "serving.md") for block in examples(page, "sh") for line in block.splitlines()
    ]
    calls = [shlex.split(line)[2:] for line in lines if line.startswith("curl")]
    assert len(calls) == 3
    for body, url in calls:
        url = url.replace("8501", str(live_server[0].rest_port)).replace("NAME", "shop")
        with urlopen(Request(url, body.encode(), {"Content-Type": "application/json"})) as response:
            assert json.load(response).keys() & {"item_ids", "recorded", "predictions"}
