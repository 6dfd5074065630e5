"""A small churn model, its rows, and the Vertex SDK's own model server to serve it."""

import random
import sys

import joblib
from sklearn.tree import DecisionTreeRegressor

from tests.cloud.servers import HOST, Process

FEATURES = {"tenure": {"type": "int", "min": 0}, "charges": "float"}
_SDK = "google.cloud.aiplatform.prediction"


def customers(count, seed=0):
    """Each is an id, then the features."""
    pick = random.Random(seed)
    return [
        (f"C{number:07d}", pick.randrange(72), pick.randrange(1500, 12000) / 100) for number in range(count)
    ]


def as_csv(rows):
    return "".join(f"{a},{b},{c}\n" for a, b, c in [("customer_id", *FEATURES), *rows]).encode()


def save_model(folder):
    """A tree, whose answers are exactly the same in batches of any size."""
    rows = [row[1:] for row in customers(2000, seed=99)]
    risks = [round(charges / 120 * (1 - tenure / 72), 4) for tenure, charges in rows]
    folder.mkdir(parents=True, exist_ok=True)
    joblib.dump(DecisionTreeRegressor(random_state=0).fit(rows, risks), folder / "model.joblib")
    return folder / "model.joblib"


def sdk_model_server(model, scratch):
    """It answers at /predict, and copies the model into its working folder."""
    scratch.mkdir(parents=True, exist_ok=True)
    command = ["-m", "uvicorn", "--factory", f"{_SDK}.model_server:CprModelServer", "--no-access-log"]
    environment = {
        "AIP_HTTP_PORT": "8080",
        "AIP_HEALTH_ROUTE": "/health",
        "AIP_PREDICT_ROUTE": "/predict",
        "AIP_STORAGE_URI": str(model.parent),
        "HANDLER_MODULE": f"{_SDK}.handler",
        "HANDLER_CLASS": "PredictionHandler",
        "PREDICTOR_MODULE": f"{_SDK}.sklearn.predictor",
        "PREDICTOR_CLASS": "SklearnPredictor",
    }
    return Process(
        [sys.executable, *command, "--host", HOST, "--port", "{port}"],
        scratch.with_suffix(".log"),
        environment,
        scratch,
    )
