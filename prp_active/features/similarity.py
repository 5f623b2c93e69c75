"""How alike passages are: the kernel through which one answer informs several."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from scipy import sparse

from prp_active.features.text import STEM_LETTERS, terms
from prp_active.model.arrays import Floats

_COMPARED_CHARACTERS = 8000


def lexical_similarity(texts: Sequence[str]) -> Floats:
    """TF-IDF cosines, with the idf taken over these texts."""
    documents = [terms(text[:_COMPARED_CHARACTERS]) for text in texts]
    ids: defaultdict[str, int] = defaultdict(count().__next__)
    column_of = {term: ids[term[:STEM_LETTERS]] for term in dict.fromkeys(chain(*documents))}
    columns = np.fromiter(map(column_of.__getitem__, chain(*documents)), dtype=np.intp)
    rows = np.repeat(np.arange(len(texts)), [len(document) for document in documents])
    vectors = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(texts), len(ids) + 1))
    idf = 1 + np.log((len(texts) + 1) / np.bincount(vectors.indices).clip(1))
    vectors.data = (1 + np.log(vectors.data)) * idf[vectors.indices]
    return _cosines((vectors @ vectors.T).toarray())


def embedding_similarity(embeddings: Floats) -> Floats:
    """Cosines around the candidates' centre, since all of them resemble the query."""
    lengths = np.linalg.norm(embeddings, axis=1, keepdims=True)
    directions = embeddings / lengths.clip(1e-300)
    centred = directions - directions.mean(0)
    return _cosines(centred @ centred.T)


def _cosines(products: Floats) -> Floats:
    lengths = np.sqrt(products.diagonal()).clip(1e-9)
    cosines: Floats = products / lengths / lengths[:, None]
    np.fill_diagonal(cosines, 1.0)
    return cosines
