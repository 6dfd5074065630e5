"""The build's own scripts run here, with the programs they call replaced by ones that note the call."""

import hashlib
import re
import subprocess
import sys

import pytest
import yaml

from tests.packaging.bundles import ROOT

BUILD = yaml.safe_load((ROOT / "cloudbuild.yaml").read_text())
STEPS = {step["id"]: step for step in BUILD["steps"]}


def calls_made(folder, **substitutions):
    log = folder / "calls"
    for program in (
        "bin/make",
        "bin/python",
        "bin/docker",
        "bin/terraform",
        ".venv/bin/python",
        ".venv/bin/dropscore",
    ):
        path = folder / program
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\n{{ printf "%s|" {path.name} "$@"; echo; }} >>"{log}"\n')
        path.chmod(0o755)
    (folder / "terraform").mkdir()
    (folder / "build/bundles").mkdir(parents=True)
    (folder / "build/bundles/worker.zip").write_bytes(b"worker")
    environment = BUILD["substitutions"] | substitutions | {"PATH": f"{folder}/bin:/usr/bin:/bin"}
    for step in BUILD["steps"]:
        subprocess.run(
            ["sh", "-c", step["script"]], cwd=folder / step.get("dir", ""), env=environment, check=True
        )
    return [line.split("|")[:-1] for line in log.read_text().splitlines()]


def test_it_passes_its_schema():
    command = [
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        "vendor.cloudbuild",
        "cloudbuild.yaml",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert set(BUILD) == {"substitutions", "options", "timeout", "steps"}
    assert BUILD["options"]["logging"] == "CLOUD_LOGGING_ONLY"


def test_each_step_waits_for_earlier_ones_and_apply_for_every_check():
    behind = {}
    for name, step in STEPS.items():
        waits = step.get("waitFor", [])
        assert set(waits) <= set(behind)
        behind[name] = set(waits).union(*(behind[other] for other in waits))
    assert behind["apply"] == {"lint", "test", "bundle", "image", "plan"}
    assert "apply" in behind["smoke"]


def test_scripts_use_exactly_the_declared_substitutions():
    used = {name for step in BUILD["steps"] for name in re.findall(r"\$\{?([A-Z_]+)", step["script"])}
    assert used == set(BUILD["substitutions"])
    assert all(name.startswith("_") for name in used)


def test_by_default_it_changes_nothing(tmp_path):
    calls = calls_made(tmp_path, _SMOKE_FILE="rows.csv")
    assert [call[:2] for call in calls if call[0] in ("docker", "terraform", "dropscore")] == [
        ["docker", "build"],
        ["terraform", "init"],
        ["terraform", "plan"],
    ]
    assert "-lock=false" in calls[-1]


@pytest.mark.parametrize("smoke", [False, True])
def test_a_deploy_pushes_the_worker_then_applies_the_plan_it_showed(tmp_path, smoke):
    trial = {"_SMOKE_FILE": "my rows.csv", "_SMOKE_MODEL": "a model.pkl"} if smoke else {}
    calls = calls_made(tmp_path, _ACTION="apply", _IMAGES="images", _STATE_BUCKET="state", **trial)
    assert calls[
        calls.index(["docker", "push", f"images/worker:{hashlib.sha256(b'worker').hexdigest()[:16]}"]) + 1 :
    ] == [
        ["terraform", "init", "-backend-config=bucket=state"],
        ["terraform", "plan", "-lock-timeout=30m", "-out=../build/plan"],
        ["terraform", "apply", "-lock-timeout=30m", "../build/plan"],
        *([["dropscore", "doctor", "--smoke", "my rows.csv", "--model", "a model.pkl"]] if smoke else []),
    ]
