"""Reranks a file of queries on Ray Data, with one model a worker.

The input is JSON Lines of {"id", "query", "texts"}, with "scores" if there are any. The output
is JSON Lines of {"id", "order", "calls"}, in the order that the queries finish.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray

from prp_active import Reranker


class Worker:
    def __init__(self, judge, top_n, budget):
        self.reranker = Reranker(judge, top_n=top_n, budget=budget)

    def __call__(self, batch):
        # A batch's queries run at once, so that they share the model's batches.
        with ThreadPoolExecutor(len(batch["text"])) as threads:
            return {"text": list(threads.map(self.rerank, batch["text"]))}

    def rerank(self, line):
        job = json.loads(line)
        result = self.reranker.rerank(job["query"], job["texts"], job.get("scores"))
        return json.dumps({"id": job["id"], "order": result.order, "calls": result.calls})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries")
    parser.add_argument("output", type=Path)
    parser.add_argument("--judge", default="hf:google/flan-t5-large")
    parser.add_argument("--top-n", type=int, default=10)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cpus", type=float, default=1, help="for each worker")
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    arguments = parser.parse_args()

    # Read as text, since a table would force one type on ids and fill in missing scores.
    queries = ray.data.read_text(
        arguments.queries, encoding="utf-8-sig", ray_remote_args={"num_cpus": 0}
    )
    reranked = queries.repartition(target_num_rows_per_block=8).map_batches(
        Worker,
        fn_constructor_args=(arguments.judge, arguments.top_n, arguments.budget),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        batch_size=8,
        num_cpus=arguments.cpus,
        num_gpus=arguments.gpus,
    )
    with arguments.output.open("w", encoding="utf-8") as output:
        for row in reranked.iter_rows():
            print(row["text"], file=output)


if __name__ == "__main__":
    main()
