import math
import random
import socket
import time
from pathlib import Path

from eval.mock_server import worth

ROOT = Path(__file__).resolve().parent.parent
SMALL_T5 = "google/flan-t5-small"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SMALL_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def passages(count, seed=0):
    """Each states its worth, which mock judges read. The order is shuffled."""
    worths = random.Random(seed).sample(range(count), count)
    return [f"a passage about pumps worth={value}" for value in worths]


def best(texts, count):
    return sorted(range(len(texts)), key=lambda index: -worth(texts[index]))[:count]


def sigmoid(z):
    return 1 / (1 + math.exp(-max(-30, min(30, z))))


def soft(query, first, second):
    return sigmoid((worth(first) - worth(second)) / 2)


def verdict(query, first, second):
    return float(worth(first) > worth(second))


class Recorder:
    def __init__(self, judge=soft):
        self.judge, self.asked = judge, []

    def __call__(self, query, first, second):
        self.asked.append((first, second))
        return self.judge(query, first, second)


class Rater(Recorder):
    def relevance(self, query, text):
        self.asked.append((text,))
        return sigmoid(worth(text) / 2)


class Lister(Rater):
    def rank(self, query, texts):
        self.asked.append(tuple(texts))
        return best(texts, len(texts))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
