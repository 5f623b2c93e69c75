from eval.mock_server import completion
from prp_active import Reranker
from prp_active.evidence import Answer, Evidence
from prp_active.judges import forms
from prp_active.judges.forms import Form
from prp_active.strategies import Ranking, Search, Strategy


class BeatsBoth(Form):
    slots = "first", "second", "third"
    replies = "Yes", "No"
    labels = ("Yes",), ("No",)
    method = "beats_both"

    def template(self, wording, caches_prefixes=True):
        return "For {query}, is {first} better than both {second} and {third}?"

    def read_text(self, text):
        return Evidence.verdict(text == "Yes")

    def contrasts(self, shown, evidence):
        return [Answer((shown[0], other), evidence) for other in shown[1:]]


class AskOnce(Strategy, Search):
    told = None

    def default_budget(self, size, top_n):
        return 1

    def start(self, task):
        return self

    def ask(self, limit):
        return [(0, 1, 2)]

    def tell(self, answers):
        self.told = answers

    def ranking(self):
        return Ranking([0, 1, 2])


def test_a_new_form_needs_only_its_class_and_its_name(server, monkeypatch):
    monkeypatch.setattr("prp_active.judges.prompts.FORMS", (BeatsBoth(), *forms.FORMS))
    server.respond, strategy = lambda request: completion(request, "Yes"), AskOnce()
    (call,) = Reranker("openai:m", strategy=strategy).rerank("q", ["a", "b", "c"]).trace
    first, second, third = call.texts
    prompt = f'For "q", is "{first}" better than both "{second}" and "{third}"?'
    assert server.requests[0]["messages"][0]["content"] == prompt
    wins = [Answer((call.shown[0], other), Evidence.verdict(True)) for other in call.shown[1:]]
    assert strategy.told == wins
