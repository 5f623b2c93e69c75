"""Cranfield, from TREC-style XML."""

from xml.etree.ElementTree import Element, fromstring

from eval.benchmarks import bm25, pins
from eval.benchmarks.layout import Document, Tree, parse_qrels
from eval.benchmarks.sources import Sources


def _field(element: Element, name: str) -> str:
    return " ".join(element.findtext(name, "").split())


def convert(sources: Sources) -> Tree:
    corpus = {}
    for doc in fromstring(f"<all>{sources.text(pins.CRANFIELD, 'cran.all.1400.xml')}</all>"):
        title = _field(doc, "title")
        text = _field(doc, "text").removeprefix(title).strip()
        corpus[_field(doc, "docno")] = Document(text, title)
    # The qrels number the queries by their place in the file, not by their <num>.
    topics = fromstring(sources.read(pins.CRANFIELD, "cran.qry.xml"))
    queries = {str(place): _field(topic, "title") for place, topic in enumerate(topics, 1)}
    qrels = parse_qrels(sources.text(pins.CRANFIELD, "cranqrel.trec.txt"))
    return bm25.whole_set(corpus, queries, qrels)
