"""FinanceBench: each question's candidates are pages of its own filing."""

import re

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Corpus, Document, Tree
from eval.benchmarks.sources import Sources

# The filings of 4 MiB and more, whose 21 questions the benchmark leaves out.
LEFT_OUT = {
    "3M_2023Q2_10Q",
    "AES_2022_10K",
    "AMCOR_2020_10K",
    "AMD_2022_10K",
    "COCACOLA_2021_10K",
    "COCACOLA_2022_10K",
    "JPMORGAN_2022_10K",
    "PAYPAL_2022_10K",
    "ULTABEAUTY_2023_10K",
    "WALMART_2019_10K",
}
SHORTEST_PAGE = 20


def _pages(sources: Sources, filing: str) -> Corpus:
    import pymupdf  # AGPL, so for development only. Another extractor would give other texts.

    pages = {}
    with pymupdf.open(stream=sources.read(pins.FINANCEBENCH, f"pdfs/{filing}.pdf")) as pdf:
        for page in pdf:
            text = re.sub(r"\s*\n\s*", "\n", re.sub("[ \t\xa0]+", " ", page.get_text())).strip()
            if len(text) >= SHORTEST_PAGE:
                pages[f"{filing}-p{page.number}"] = Document(text)
    return pages


def convert(sources: Sources) -> Tree:
    filings: dict[str, Corpus] = {}
    queries, qrels, pools = {}, {}, {}
    for row in sources.json_lines(pins.FINANCEBENCH, "data/financebench_open_source.jsonl"):
        key, filing = row["financebench_id"], row["doc_name"]
        if filing in LEFT_OUT:
            continue
        if filing not in filings:
            filings[filing] = _pages(sources, filing)
        queries[key], pools[key] = row["question"], filings[filing]
        qrels[key] = {f"{filing}-p{each['evidence_page_num']}": 1 for each in row["evidence"]}
    corpus = {key: page for name in sorted(filings) for key, page in filings[name].items()}
    return bm25.candidate_set(corpus, queries, qrels, pools=pools, depth=50)
