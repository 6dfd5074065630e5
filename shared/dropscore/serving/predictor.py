"""Our predictor: hands a saved model its instances in the form it was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dropscore.errors import Refusal
from dropscore.serving.loading import load_model
from dropscore.serving.parameters import Signature

_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "transform",
    "score_samples",
)


def saved_model_features(path: Path | str) -> list[str] | None:
    """The columns that a saved model needs, in its own order; None if it was trained without names."""
    return SavedModel(Path(path)).needed


class SavedModel:
    """A loaded model, and what it says about its input."""

    def __init__(self, path: Path) -> None:
        self.model = load_model(path)
        self.kind = type(self.model).__name__
        if not any(hasattr(self.model, method) for method in _METHODS):
            raise Refusal(
                f"{path} holds a {self.kind}, which cannot predict; save the fitted model itself.",
                fault="model",
            )
        first = _first_step(self.model)
        self.is_booster = hasattr(self.model, "inplace_predict")
        self._require_fitted(path)
        # Set when the table goes straight to XGBoost, which takes only numbers and categories.
        self.booster = first.get_booster() if hasattr(first, "get_booster") else None
        if self.is_booster:
            self.booster = self.model
            names, self.width = self.model.feature_names, self.model.num_features()
        else:
            names = getattr(self.model, "feature_names_in_", getattr(first, "feature_names_in_", None))
            self.width = getattr(self.model, "n_features_in_", None)
        self.names = None if names is None else [str(name) for name in names]
        self.needed = self.names and _without_dropped(self.names, first)
        self.categorical = self._categorical(path)

    def _require_fitted(self, path: Path) -> None:
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        # A user's own class need not mark itself as fitted.
        if type(self.model).__module__.startswith(("sklearn.", "xgboost.sklearn")):
            try:
                check_is_fitted(self.model)
            except NotFittedError as error:
                raise Refusal(
                    f"The model {path} has not been trained; call fit before saving it.", fault="model"
                ) from error

    def _categorical(self, path: Path) -> list[str]:
        if self.booster is None or not self.names:
            return []
        kinds = self.booster.feature_types or []
        names = [name for name, kind in zip(self.names, kinds, strict=False) if kind == "c"]
        # Without them, a category's code would depend on which other rows are in the batch.
        if names and not (
            hasattr(self.booster, "get_categories") and not self.booster.get_categories().empty()
        ):
            raise Refusal(
                f"The model {path} has categorical features but does not hold their categories; train it on "
                "a pandas table with XGBoost 3.1 or later.",
                fault="model",
            )
        return names


class Predictor:
    """Refuses, when made, a signature that the model cannot serve."""

    def __init__(self, saved: SavedModel, signature: Signature) -> None:
        self._saved = saved
        self._layout = signature.model.instance
        self._columns = signature.columns
        # A bare JSON value, such as an embedding, is a whole instance.
        if self._layout == "value" and [column.type for column in self._columns] == ["json"]:
            self._columns = () if saved.names != [self._columns[0].name] else self._columns
        if signature.model.container:
            raise _misfit("A saved model does not take PyTorch's instances; remove model.container.")
        self._method = self._find_method(signature.model.method or "predict")
        if self._columns:
            self._require_features([column.name for column in self._columns])

    def predict(self, instances: Sequence[Any]) -> list[Any]:
        """One JSON value for each instance. Raises whatever the model raises."""
        import numpy as np

        answer = self._method(self._model_input(instances))
        if hasattr(answer, "toarray"):
            answer = answer.toarray()
        if isinstance(answer, list) and answer and getattr(answer[0], "ndim", 0) == 2:
            # A classifier with several targets gives one table for each.
            predictions = [list(row) for row in zip(*(target.tolist() for target in answer), strict=True)]
        else:
            predictions = answer if isinstance(answer, list) else np.asarray(answer).tolist()
        if len(predictions) != len(instances):
            raise ValueError(f"the model gave {len(predictions)} predictions for {len(instances)} instances")
        return predictions

    def _model_input(self, instances: Sequence[Any]) -> Any:
        from dropscore.serving.table import inferred_table, typed_table

        saved = self._saved
        if self._columns:
            table = typed_table(instances, self._columns, self._layout)
        elif saved.needed and isinstance(instances[0], dict):
            table = inferred_table(instances, saved.needed)
        elif saved.width is None:
            return list(instances)
        elif isinstance(instances[0], dict):
            raise ValueError("the model was trained without column names; declare features to give the order")
        else:
            table = inferred_table(instances, saved.names or [str(n) for n in range(saved.width)])

        if saved.booster is not None:
            kinds = {name: float for name, kind in table.dtypes.items() if kind.kind == "O"}
            table = table.astype(kinds | dict.fromkeys(saved.categorical, "category"))
        if saved.names:
            return table[[name for name in saved.names if name in table]]
        if saved.width is not None:
            mixed = any(kind.kind not in "biuf" for kind in table.dtypes)
            return table.to_numpy(dtype=object if mixed else float)
        # A text vectoriser would read a table as one document: its column's name.
        return table.iloc[:, 0] if [column.type for column in self._columns] == ["string"] else table

    def _find_method(self, name: str) -> Any:
        model = self._saved.model
        if not hasattr(model, name):
            offered = " or ".join(method for method in _METHODS if hasattr(model, method))
            raise _misfit(f"The model, a {self._saved.kind}, has no {name}; set model.method to {offered}.")
        if self._saved.is_booster:
            from xgboost import DMatrix

            return lambda table: model.predict(DMatrix(table, enable_categorical=True))
        return getattr(model, name)

    def _require_features(self, declared: list[str]) -> None:
        saved = self._saved
        if saved.names is None:
            if saved.width not in (None, len(declared)):
                raise _misfit(
                    f"The model takes {saved.width} features and the pipeline declares {len(declared)}; list "
                    "them all under features, in the order it was trained on."
                )
            return
        missing = [name for name in saved.needed or () if name not in declared]
        unknown = [name for name in declared if name not in saved.names]
        problems = [
            f"{problem} {_listed(names)}"
            for problem, names in (("it needs", missing), ("it was not trained on", unknown))
            if names
        ]
        if problems:
            raise _misfit(
                f"The features do not fit the model: {', and '.join(problems)}. Name each feature as the "
                "model does, with `from` where the column is named otherwise."
            )


def _first_step(model: Any) -> Any:
    model = getattr(model, "best_estimator_", model)
    return _first_step(model.steps[0][1]) if hasattr(model, "steps") else model


def _without_dropped(names: list[str], first: Any) -> list[str]:
    """A ColumnTransformer remembers columns that it drops, such as the id, and does not need them."""
    inputs = getattr(first, "_transformer_to_input_indices", None)
    if inputs is None:
        return names
    used = {index for name, step, _ in first.transformers_ if step != "drop" for index in inputs[name]}
    return [name for index, name in enumerate(names) if index in used]


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _misfit(reason: str) -> Refusal:
    return Refusal(reason, fault="model")
