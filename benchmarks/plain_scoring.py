"""The script that users write to score a file: no checks, no rejects, and all of it in memory."""

import sys

import pandas as pd

source, model, target = sys.argv[1:]
table = pd.read_csv(source, index_col="id")
if model.startswith("http"):
    import requests

    session, rows, predictions = requests.Session(), table.to_numpy().tolist(), []
    for start in range(0, len(rows), 64):
        predictions += session.post(model, json={"instances": rows[start : start + 64]}).json()["predictions"]
else:
    import joblib

    predictions = joblib.load(model).predict_proba(table)[:, 1]
pd.DataFrame({"id": table.index, "prediction": predictions}).to_parquet(target)
