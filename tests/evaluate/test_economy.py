"""An audit does no costly work twice, and writes no line for every target."""

import json
from collections import Counter

import gatecrash
from gatecrash.evaluate import judge


def test_each_injection_is_judged_once_and_the_record_stays_short(graph, model, monkeypatch, tmp_path):
    passes, real_scores = Counter(), judge.real_scores

    def counting(model, graph, injection, rows):
        passes[injection.pack()] += 1
        return real_scores(model, graph, injection, rows=rows)

    monkeypatch.setattr(judge, "real_scores", counting)
    result = gatecrash.audit(model, graph, gatecrash.Threat(12, 40), access="white-box", attacks="random")
    assert len(passes) >= 6
    assert set(passes.values()) == {1}

    result.save(tmp_path)
    text = (tmp_path / "result.json").read_text()
    assert json.loads(text) == result.to_dict()
    assert text.count("\n") < len(graph.test)
