import json
import re
from pathlib import Path

import pytest
from lxml import html
from support import passages, sigmoid, soft

from eval.mock_server import worth
from prp_active import Attribution, Call, Hit, Reranker, Result
from prp_active.cli import main
from prp_active.evidence import TIE, Evidence

HOSTILE = "[bold]x[/red] \x1b[2J\x9b\u202e <script>alert(1)</script> & :smile:"


def call(shown, answer, **more):
    return Call(shown, 1, tuple(f"text {index}" for index in shown), answer, **more)


def result_of(*trace, **more):
    hit = Hit(2, "the whole", 0.9, prior_rank=4, attribution=Attribution(1.5, -0.25, 0.1, True))
    return Result([hit], [2, 0, 1, 3, 4, 5], len(trace), 1, "settled", trace=[*trace], **more)


def facts(text):
    return dict(re.findall(r"^   (\S.*?)  +(.*)", text, re.MULTILINE))


def test_every_kind_of_answer():
    result = result_of(
        call((2, 1), Evidence.from_probability(0.8)),
        call((0, 2), Evidence.from_probability(0.1)),
        call((3, 2), Evidence.verdict(True)),
        call((2, 4), Evidence(-2, -1)),
        call((4, 2), TIE),
        call((2,), Evidence(9)),
        call((2, 5), None, lost="HTTP 500"),
        call((0, 1), Evidence(1)),
        unseen=[5],
    )
    assert facts(result.explain()) == {
        "score": "0.900",
        "started at": "rank 5",
        "beat": "#0 (90%), #1 (80%)",
        "tied with": "#4",
        "lost to": "#3 (verdict), #4 (at least 88%)",
        "rated": "relevant (>99%)",
        "calls lost": "HTTP 500",
        "standing": "+1.50 from its own answers, +0.10 from the first stage, "
        "-0.25 from similar passages",
        "promoted": "by its wins, above the place that its standing would give it",
        "judge saw": "text 2",
    }
    assert "unseen by the judge: #5" in result.explain()


def test_a_win_that_is_only_position_bias_counts_as_a_loss():
    text = result_of(call((2, 0), Evidence(1)), position_bias=3.0).explain()
    assert (facts(text)["lost to"], "beat" in facts(text)) == ("#0 (88%)", False)
    assert "+3.00 logits" in text


def test_a_passage_that_is_no_hit():
    result = result_of(call((2, 0), Evidence(2)), unseen=[5], unreadable=[3])
    assert result.explain(0).startswith("2. #0\n")
    assert facts(result.explain(0)) == {"lost to": "#2 (88%)", "judge saw": "text 0"}
    for index, why in ((5, "no answered call"), (3, "cannot read"), (4, "repeats")):
        assert why in facts(result.explain(index))["judge saw"]
    with pytest.raises(ValueError, match="6 is not the index"):
        result.explain(6)


def test_a_real_rerank():
    texts = passages(20)
    result = Reranker(soft, 3).rerank("q", texts)
    winner = result.order[0]
    found = facts(result.explain(winner))
    assert (found["started at"], found["judge saw"]) == (f"rank {winner + 1}", texts[winner])
    assert ("standing" in found, "lost to" in found) == (True, False)
    beaten = re.findall(r"#(\d+) \(>?(\d+)%", found["beat"])
    assert beaten
    for rival, percent in beaten:
        chance = sigmoid((worth(texts[winner]) - worth(texts[int(rival)])) / 2)
        assert int(percent) == pytest.approx(100 * chance, abs=5)


def test_a_sort_has_no_standing_and_a_long_list_is_cut():
    result = Reranker(soft, 1, strategy="allpairs").rerank("q", passages(12))
    assert "standing" not in result.explain()
    assert "and 3 more" in " ".join(result.explain().split())


def test_it_quotes_the_excerpt_and_not_the_passage(server):
    texts = [
        " ".join(f"{text} in part {n}{at}." for n in range(40))
        for at, text in enumerate(passages(4))
    ]
    result = Reranker("openai:m", 1, passage_tokens=120).rerank("pumps", texts)
    index = result.order[0]
    seen = next(each.texts[each.shown.index(index)] for each in result.trace if index in each.shown)
    assert 240 < len(seen) < len(texts[index])
    assert f"({len(seen)} characters)" in " ".join(result.explain().split())
    assert " ".join(seen.split()) in " ".join(result.explain(most_characters=None).split())


def test_with_no_calls_and_with_no_texts():
    assert facts(Reranker(soft, 1, 0).rerank("q", ["a", "b"]).explain())["text"] == "a"
    assert "nothing to rank" in Reranker(soft).rerank("q", []).explain()


@pytest.mark.parametrize("budget", [0, 4])
def test_text_stays_text(budget):
    result = Reranker(soft, 2, budget).rerank("q", [f"{HOSTILE} worth=9", "worth=1"])
    assert result.explain().replace("\n", "").isprintable()
    page = html.fromstring(result._repr_html_())
    assert {each.tag for each in page.iter()} <= {"div", "table", "tr", "th", "td", "b", "p", "br"}
    assert "<script>alert(1)</script> &" in page.text_content()
    assert len(page.findall(".//tr")) == 3


def test_the_command(server, capsys):
    rows = [{"id": "[red]a\x1b[H", "text": f"{HOSTILE} worth=9"}, {"id": "b", "text": "worth=1"}]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def printed(*options):
        assert main(["rerank", "q", "p.jsonl", "--judge", "openai:m", *options]) == 0
        return capsys.readouterr().out

    table = printed("--explain")
    assert table.replace("\n", "").isprintable()
    assert re.search(r"\[bold\]x\[/red\].*:smile:", table)
    assert re.search(r"lost to +\[red\]a \[H \(", table)
    assert "trace" not in json.loads(printed("--json"))
    found = json.loads(printed("--json", "--explain"))
    assert len(found["trace"]) == found["calls"]
    assert found["trace"][0]["answer"].keys() == {"logit", "bound"}
