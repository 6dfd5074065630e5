"""The same work in DuckDB SQL. It joins on a 64-bit hash of the instance, which beats joining on text."""

from pathlib import Path

import duckdb

from benchmarks.files.cases import PLANS, Case

_TYPES = {"count": "BIGINT", "float": "DOUBLE", "bool": "BOOLEAN", "plan": "VARCHAR", "text": "VARCHAR"}
_CHECKS = {"count": "{} >= 0", "float": "isfinite({})", "plan": f"{{}} IN {PLANS}"}


class Script:
    def __init__(self, case: Case, folder: Path) -> None:
        self._case = case
        self._folder = folder
        self._types = {name: _TYPES[kind] for name, kind in case.features.items()}
        self._db = duckdb.connect(
            config={"temp_directory": str(folder / "temp"), "autoinstall_known_extensions": False}
        )

    def prepare(self) -> list[list[Path]]:
        case, folder, names = self._case, self._folder, ", ".join(self._types)
        typed = ", ".join(f"TRY_CAST(s.{name} AS {kind}) AS {name}" for name, kind in self._types.items())
        faults = " ".join(
            f"WHEN ({_CHECKS.get(kind, '{} IS NOT NULL').format(name)}) IS NOT TRUE "
            f"THEN ['{name}', raw.{name}::VARCHAR, 'not a valid {kind}']"
            for name, kind in case.features.items()
        )
        raw = "struct_pack(" + ", ".join(f"{name} := s.{name}" for name in self._types) + ")"
        instance = f"json_array({names})" if case.instance == "array" else f"to_json(struct_pack({names}))"
        key = f"hash({names})" if case.respelled else "hash(instance::VARCHAR)"
        self._db.execute(f"""
            CREATE TABLE checked AS
            SELECT id, CASE {faults} END AS fault, {instance} AS instance, {key} AS key
            FROM (SELECT id, {typed}, {raw} AS raw FROM {self._source()} s);

            COPY (SELECT instance FROM checked WHERE fault IS NULL) TO '{folder}/shards'
            (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t', FILE_SIZE_BYTES '64MB');

            COPY (SELECT rowid + 1 AS _row, id, key FROM checked WHERE fault IS NULL)
            TO '{folder}/rows.parquet';

            COPY (
                SELECT rowid + 1 AS _row, id, 'input' AS stage, fault[1] AS "column", fault[2] AS value,
                    fault[3] AS reason
                FROM checked WHERE fault IS NOT NULL
            ) TO '{folder}/rejects.csv';

            DROP TABLE checked;
        """)
        return [sorted((folder / "shards").iterdir())]

    def publish(self, results: list[Path]) -> tuple[list[str], str | None]:
        case, folder = self._case, self._folder
        instance, key = "JSON", "hash(instance::VARCHAR)"
        if case.respelled and case.instance == "array":
            cells = (f"instance[{place}]::{kind}" for place, kind in enumerate(self._types.values(), 1))
            instance, key = "VARCHAR[]", f"hash({', '.join(cells)})"
        elif case.respelled:
            instance = f"STRUCT({', '.join(f'{name} {kind}' for name, kind in self._types.items())})"
            key = f"hash({', '.join(f'instance.{name}' for name in self._types)})"
        columns = {"instance": instance, "prediction": "DOUBLE[]" if case.embedding else "DOUBLE"}
        self._db.execute(f"""
            COPY (
                SELECT id, prediction, _row, '{case.source.name}' AS _source, now() AS _source_time,
                    now() AS _scored_at, 'run' AS _run_id, '1' AS _model_version
                FROM '{folder}/rows.parquet'
                JOIN (
                    SELECT {key} AS key, any_value(prediction) AS prediction
                    FROM read_ndjson('{results[0]}/prediction.results-*', columns = {columns}) GROUP BY ALL
                ) USING (key)
                ORDER BY _row
            ) TO '{folder}/scores.parquet'
        """)
        return [f"{folder}/scores.parquet"], f"{folder}/rejects.csv"

    def _source(self) -> str:
        source = self._case.source
        if self._case.format == "parquet":
            return f"read_parquet('{source}')"
        if self._case.format == "jsonl":
            return f"read_ndjson('{source}', columns = {dict(id='VARCHAR', **self._types)})"
        columns = dict.fromkeys(["id", *self._types], "VARCHAR")
        return f"read_csv('{source}', header = true, auto_detect = false, columns = {columns})"
