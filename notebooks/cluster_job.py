"""Study past loans on a cluster, and score new applications with the recommended card.

    python cluster_job.py tcp://10.0.0.1:8786 "s3://book/past/*.csv" s3://book/new.csv s3://book/out

The client and the workers need this package, and the store's keys in their environments.
"""

import sys

import loan_analytics as la

scheduler, past, new, out = sys.argv[1:]

with la.connect(scheduler):
    study = la.run_study(past, models=["scorecard", "fine-scorecard"], gain=1000, loss=8000)
    study.save(f"{out}/study")
    print(study)

    card = study.models[study.summary["recommended"]]
    applications = la.read_loans(new)
    scores = la.score(card, applications).assign(SK_ID_CURR=applications["SK_ID_CURR"])
    scores.to_parquet(f"{out}/scores", write_index=False)  # each worker writes its own rows
