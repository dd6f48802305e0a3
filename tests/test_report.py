import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tfrec.pipeline.report import charts, gates, render_report
from tfrec.pipeline.report.verdict import judge, log_loss_saved


class Page(HTMLParser):
    def __init__(self, measured):
        super().__init__()
        self.tags, self.attributes, self.sections, self._section = [], [], {}, None
        self.html = render_report(measured)
        self.feed(self.html)
        self.sections = {name: " ".join(text.split()) for name, text in self.sections.items()}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.sections[self._section] = ""

    def handle_data(self, data):
        if self._section:
            self.sections[self._section] += data


def interval(mean, margin=0.01):
    return {"mean": mean, "margin": margin}


def measures(ndcg):
    return {"ndcg@10": interval(ndcg), "recall@10": interval(0.6), "recall@100": interval(0.9), "coverage": 0.5}


def task(log_loss=0.2):
    bins = [{"predicted": 0.05, "observed": 0.04, "rows": 500}, {"predicted": 0.15, "observed": 0.16, "rows": 500}]
    return {
        "rows": 1000,
        "positives": 100,
        "auc": 0.751,
        "gauc": 0.702,
        "gauc_by": "request",
        "log_loss": log_loss,
        "predicted_over_observed": 1.01,
        "calibration_error": 0.01,
        "reliability": bins,
        "reliability_uncalibrated": [each | {"predicted": 2 * each["predicted"]} for each in bins],
        "positives_without_parent": 3,
    }


def gate_statistics(load=((0.6, 0.4), (0.4, 0.6)), entropy=(0.9, 0.9), overlap=0.8):
    return {"tasks": ["click", "buy"], "load": load, "entropy": entropy, "overlap": [[1, overlap], [overlap, 1]]}


@pytest.fixture
def measured():
    ndcg = {"popularity": 0.1, "bm25": 0.3, "vectors": 0.35, "retrieval": 0.4, "preranker": 0.45, "ranker": 0.5}
    curve = [
        {"epoch": 0.0, "loss": None, "validation": 0.1},
        {"epoch": 1.5, "loss": 3.0, "validation": 0.6},
        {"epoch": 3.0, "loss": 2.0, "validation": 0.5},
    ]
    run = {
        "name": "shop",
        "split": "test",
        "data": {"rows": {"train": 8000, "valid": 1000, "test": 1000}, "users": 150, "items": 300, "queries": 50},
        "coverage": {"user: age": 0.724, "history": 0.0},
        "gates": gate_statistics(),
        "tasks": {"click": task(), "buy": task()},
        "index": {
            "kind": "partitioned",
            "recall": 0.97,
            "curve": [{"effort": 4, "recall": 0.8, "ms": 0.4}, {"effort": 5, "recall": 0.97, "ms": 0.62}],
        },
        "word_weight": 0.35,
        "examples": [
            {"query": "耳机", "results": [{"id": "i1", "title": "红色耳机"}, {"id": "i2", "title": None}]},
            {"query": "", "results": []},
        ],
        "funnel": {
            "requests": 500,
            "final": "ranker",
            "live": {name: measures(each) for name, each in ndcg.items()},
            "day_old": {"retrieval": measures(0.39), "ranker": measures(0.48)},
            "ndcg_gain_over": {name: interval(0.5 - each) for name, each in ndcg.items() if name != "ranker"},
            "slices": {"new users": {"requests": 70, "ndcg@10": {name: interval(0.222) for name in ndcg}}},
            "milliseconds": {"retrieval": 3.0, "preranker": 1.4, "ranker": 3.1},
            "consistency": {"preranker": 0.985, "retrieval": 0.81},
        },
        "curves": {"retrieval": curve, "ranker": curve, "relevance": curve, "preranker": []},
    }
    return json.loads(json.dumps(run))


def test_a_full_run_shows_every_section_with_the_verdict_first(measured):
    expected = {
        "verdict": ["The funnel beats popularity and BM25.", "+0.190 to +0.210", "0.500 on 500 test requests", "0.480"],
        "funnel": ["0.450 ±0.010", "day old", "New users", "0.222", "98.5%", "1.4 ms"],
        "tasks": ["0.751", "0.702"],
        "learning": ["best 0.6000 at epoch 1.5"],
        "calibration": ["click", "Predicted"],
        "gates": ["No expert polarisation", "0.60"],
        "coverage": ["user: age", "72.4%"],
        "index": ["97.0%", "0.62 ms"],
        "examples": ["红色耳机", "i2", "No query", "Nothing was found"],
    }
    sections = Page(measured).sections
    assert list(sections) == list(expected)
    for name, texts in expected.items():
        for text in texts:
            assert text in sections[name]


def test_the_page_is_self_contained(measured):
    page = Page(measured)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not re.search(r"url\(|@import|https?:", page.html)
    assert [value[1:] for name, value in page.attributes if name == "href"] == list(page.sections)[1:]


@pytest.mark.parametrize(
    ("popularity", "bm25", "headline", "outcome"),
    [
        ((0.2, 0.1), (0.05, 0.1), "beats popularity, but is not shown to beat BM25", "unclear"),
        ((0.2, 0.1), (-0.05, 0.1), "beats popularity, but is not shown to beat BM25", "unclear"),
        ((0.2, 0.1), (-0.2, 0.1), "beats popularity, but is worse than BM25", "worse"),
        ((0.1, 0.1), (0.0, 0.1), "is not shown to beat popularity or BM25", "unclear"),
        ((0.0, 0.0), (-0.2, 0.1), "is worse than BM25, and only ties with popularity", "worse"),
        ((0.2, None), (0.2, 0.1), "beats BM25, but is not shown to beat popularity", "unclear"),
    ],
)
def test_a_gain_counts_only_if_its_interval_excludes_zero(measured, popularity, bm25, headline, outcome):
    measured["funnel"]["ndcg_gain_over"] |= {"popularity": interval(*popularity), "bm25": interval(*bm25)}
    verdict = judge(measured)
    assert (verdict.headline, verdict.outcome) == (f"The funnel {headline}.", outcome)


def test_a_ranker_that_harms_retrieval_is_called_out(measured):
    measured["funnel"]["ndcg_gain_over"]["retrieval"] = interval(-0.05)
    assert "Ranking makes retrieval's order worse" in Page(measured).sections["verdict"]
    assert judge(measured).outcome == "worse"


def test_one_request_proves_nothing(measured):
    measured["funnel"] |= {"requests": 1, "ndcg_gain_over": {"popularity": interval(1.0, 0.0)}}
    verdict = Page(measured).sections["verdict"]
    assert "is not shown to beat popularity" in verdict
    assert "intervals are unreliable" in verdict


def test_validation_figures_are_called_optimistic(measured):
    assert "optimistic" not in Page(measured).html
    verdict = Page(measured | {"split": "valid"}).sections["verdict"]
    assert "optimistic" in verdict
    assert "relevance head" in verdict
    assert "500 validation requests" in verdict


def test_gauc_by_user_is_flagged(measured):
    assert "misleads" not in Page(measured).html
    for each in measured["tasks"].values():
        each["gauc_by"] = "user"
    assert "GAUC by user misleads" in Page(measured).sections["tasks"]


def test_a_ranker_alone_is_judged_against_a_constant(measured):
    for name in ("funnel", "index", "examples", "word_weight"):
        del measured[name]
    measured["tasks"]["buy"] = task(log_loss=0.4)
    sections = Page(measured).sections
    assert not {"funnel", "index", "examples"} & set(sections)
    assert "predicts click better than a constant, but not buy" in sections["verdict"]


def test_log_loss_saved():
    assert log_loss_saved({"rows": 10, "positives": 5, "log_loss": 0.6931 / 2}) == pytest.approx(0.5, abs=1e-3)
    assert log_loss_saved({"rows": 10, "positives": 0, "log_loss": 0.1}) is None


def test_exact_retrieval_alone_on_a_log_without_time(measured):
    del measured["tasks"], measured["gates"]
    measured |= {"index": {"kind": "exact", "recall": 1.0, "curve": []}, "curves": {"retrieval": []}}
    measured["funnel"] = {
        "requests": 500,
        "final": "retrieval",
        "live": {"popularity": measures(0.1), "retrieval": measures(0.4)},
        "ndcg_gain_over": {"popularity": interval(0.3)},
        "slices": {},
        "milliseconds": {"retrieval": 3.0},
    }
    page = Page(measured)
    assert list(page.sections) == ["verdict", "funnel", "coverage", "index", "examples"]
    assert "The funnel beats popularity." in page.sections["verdict"]
    assert "no curve" in page.sections["index"]
    assert "day old" not in page.html
    assert "svg" not in page.tags


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_any_value_may_be_null(measured):
    for parent, key in list(places(measured)):
        if isinstance(parent, dict) or isinstance(parent[key], float):
            kept, parent[key] = parent[key], None
            assert not re.search(r"\b(None|nan|Undefined)\b", render_report(measured)), key
            parent[key] = kept


def test_a_value_that_is_not_finite_is_left_out(measured):
    measured["curves"]["ranker"][1]["validation"] = float("nan")
    assert "best 0.5000 at epoch 3" in Page(measured).sections["learning"]


def test_names_from_the_log_stay_text(measured):
    name = '<script>"购买" & {{ 1 }}</script>'
    measured |= {"name": name, "tasks": {name: task()}, "coverage": {name: 1.0}}
    measured["gates"]["tasks"][0] = name
    measured["examples"] = [{"query": name, "results": [{"id": name, "title": name}]}]
    page = Page(measured)
    assert "script" not in page.tags
    for section in ("tasks", "calibration", "gates", "coverage", "examples"):
        assert name in page.sections[section]


@pytest.mark.parametrize(
    ("statistics", "remedies"),
    [
        ({}, {}),
        ({"load": [[0.98, 0.02], [0.95, 0.05]]}, {"Expert polarisation": "ranker.gate_dropout"}),
        ({"load": [[0.5, 0.5, 0], [0.5, 0.5, 0]]}, {"Expert polarisation": "ranker.gate_dropout"}),
        ({"entropy": [0.9, 0.1]}, {"Task polarisation": "ranker.gate_temperature"}),
        ({"load": [[0.95, 0.05], [0.05, 0.95]], "overlap": 0.1}, {"Task polarisation": "ranker.gate_temperature"}),
        ({"entropy": [1.0, 0.999]}, {"Gates barely choose": "ranker.gate_temperature"}),
        ({"load": [[1.0], [1.0]], "entropy": [0.0, 0.0]}, {}),
    ],
)
def test_gate_findings_name_their_remedy(statistics, remedies):
    findings = gates.findings(gate_statistics(**statistics))
    assert {each.title: each.setting for each in findings if each.setting} == remedies


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [-0.0128, -0.003], [0.6931, 0.6933], [-3, 12_000], [0, 0.3]])
def test_an_axis_holds_its_values_and_has_distinct_labels(values):
    axis = charts.axis(values)
    assert all(-1e-9 <= axis.place(value) <= 1 + 1e-9 for value in values)
    labels = [label for _, label in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 8


def test_rendering_needs_no_tensorflow():
    code = "import sys, tfrec.pipeline.report as r; r.render_report({}); print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
