"""Holds generated SQL to what BigQuery takes, since the emulator takes more."""

import re
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType


def _words(text):
    return set(text.split())


# Each is in BigQuery's reference of GoogleSQL functions.
FUNCTIONS = _words("""
    APPENDS APPROX_QUANTILES ARRAY ARRAY_LENGTH BOOL BYTE_LENGTH CAST COALESCE CONCAT COUNT COUNTIF DATE
    FARM_FINGERPRINT FORMAT_TIMESTAMP IF INT64 IS_INF IS_NAN JSON_QUERY_ARRAY JSON_TYPE LAX_FLOAT64 LEFT
    LENGTH LOWER LPAD MAX MIN NORMALIZE NULLIF PARSE_JSON PARSE_TIMESTAMP REGEXP_CONTAINS REGEXP_EXTRACT
    REGEXP_REPLACE REPLACE ROW_NUMBER SAFE_CAST STRING SUM TIMESTAMP_TRUNC TO_BASE64 TO_JSON_STRING TRUNC
""")
_SYNTAX = _words("""
    AND AS EXISTS FROM IN JOIN NOT OPTIONS OR OVER SAFE_OFFSET SELECT STRUCT UNNEST WHEN WHERE
""")
# From the lexical reference. The emulator and sqlglot take several of these as names.
_RESERVED = _words("""
    ALL AND ANY ARRAY AS ASC ASSERT_ROWS_MODIFIED AT BETWEEN BY CASE CAST COLLATE CONTAINS CREATE CROSS CUBE
    CURRENT DEFAULT DEFINE DESC DISTINCT ELSE END ENUM ESCAPE EXCEPT EXCLUDE EXISTS EXTRACT FALSE FETCH
    FOLLOWING FOR FROM FULL GROUP GROUPING GROUPS HASH HAVING IF IGNORE IN INNER INTERSECT INTERVAL INTO IS
    JOIN LATERAL LEFT LIKE LIMIT LOOKUP MERGE NATURAL NEW NO NOT NULL NULLS OF ON OR ORDER OUTER OVER
    PARTITION PRECEDING PROTO QUALIFY RANGE RECURSIVE RESPECT RIGHT ROLLUP ROWS SELECT SET SOME STRUCT
    TABLESAMPLE THEN TO TREAT TRUE UNBOUNDED UNION UNNEST USING WHEN WHERE WINDOW WITH WITHIN
""")
_STATEMENTS = (exp.Query, exp.Create, exp.Export, exp.Insert, exp.Delete, exp.Transaction, exp.Commit)


def check(script):
    assert len(script) < 2**20, "BigQuery takes 1 MB of SQL"
    statements = sqlglot.parse(script, read="bigquery")
    for statement in statements:
        assert isinstance(statement, _STATEMENTS), f"not understood: {statement}"
        names = {name.name.upper() for name in statement.find_all(exp.Identifier) if not name.quoted}
        assert not names & _RESERVED, f"reserved words as names: {names & _RESERVED}"
        for select in statement.find_all(exp.Select):
            assert select.args.get("from_") or not select.args.get("where"), "WHERE needs a FROM"

    called = {
        token.text.upper()
        for token, following in pairwise(sqlglot.tokenize(script, read="bigquery"))
        if following.token_type == TokenType.L_PAREN
        and re.fullmatch(r"\w+", script[token.start : token.end + 1])
    }
    assert called <= FUNCTIONS | _SYNTAX, f"unknown functions: {called - FUNCTIONS - _SYNTAX}"
    if isinstance(statements[0], exp.Transaction):
        assert "APPENDS" not in called, "APPENDS() cannot run in a transaction"
        assert all(isinstance(each, exp.Insert | exp.Delete) for each in statements[1:-1]), (
            "DDL in a transaction"
        )
