"""Applies the Terraform to mocked providers, once, and hands each resulting state to the tests."""

import json
import os
import shutil
import subprocess
from collections import defaultdict

import pytest

from tests.packaging.bundles import ROOT, build_bundles

TOOLS = ROOT / ".tools" / "terraform"
ACCOUNTS = (
    "on_upload",
    "on_table_change",
    "on_tick",
    "on_job_state",
    "on_alert",
    "worker",
    "builder",
    "push",
)
TOPICS = ("uploads", "tables", "ticks", "job-states", "alerts", "runs", "dead-letters")


class Workspace:
    """A copy of terraform/, so that no lock file or cache lands in the checkout."""

    def __init__(self, folder):
        self.folder = folder
        self.bundles = build_bundles(folder.parent / "bundles")
        shutil.copytree(ROOT / "terraform", folder, ignore=shutil.ignore_patterns(".terraform*", "*.tfvars"))
        (folder / "tests" / "mocks" / "names.tfmock.hcl").write_text("".join(_distinct_names()))
        (folder.parent / "empty.tfrc").touch()
        for module in (".", "bootstrap"):
            self.run(module, "terraform", "init", "-backend=false", f"-plugin-dir={TOOLS / 'plugins'}")

    def run(self, module, program, *arguments):
        environment = os.environ | {
            "TF_CLI_CONFIG_FILE": str(self.folder.parent / "empty.tfrc"),
            "CHECKPOINT_DISABLE": "1",
            "TF_VAR_bundles": str(self.bundles),
        }
        done = subprocess.run(
            [TOOLS / "bin" / program, *arguments],
            cwd=self.folder / module,
            env=environment,
            capture_output=True,
            text=True,
        )
        problems = [line for line in done.stdout.splitlines() if '"type":"test_state"' not in line]
        assert done.returncode == 0, "\n".join(problems)[-5000:] + done.stderr
        return done.stdout

    def states(self, module):
        """For each run of `terraform test`, its resources as {type: {"name.key": values}}."""
        for test_file in (self.folder / module / "tests").glob("*.tftest.hcl"):
            for provider in ("google", "time"):
                assert f'mock_provider "{provider}"' in test_file.read_text(), "it would reach Google Cloud"
        states = {}
        for line in self.run(module, "terraform", "test", "-json", "-verbose").splitlines():
            message = json.loads(line)
            if message["type"] == "test_state":
                state = states[message["@testrun"]] = defaultdict(dict)
                for each in message["test_state"]["root_module"]["resources"]:
                    if each["mode"] == "managed":
                        state[each["type"]][f"{each['name']}.{each.get('index', '')}".rstrip(".")] = each[
                            "values"
                        ]
        return states


def _distinct_names():
    """A mock gives every instance the same address, which would hide a function wired to the wrong one."""

    def override(target, **values):
        return f"override_resource {{\n  target = {target}\n  values = {json.dumps(values)}\n}}\n"

    for resource, names in (("all", ACCOUNTS), ("build", ("plan", "apply"))):
        for name in names:
            email = f"{name.replace('_', '-')}-account@acme-ml.iam.gserviceaccount.com"
            yield override(
                f'google_service_account.{resource}["{name}"]',
                id=f"projects/acme-ml/serviceAccounts/{email}",
                email=email,
                member=f"serviceAccount:{email}",
            )
    for topic in TOPICS:
        yield override(f'google_pubsub_topic.all["{topic}"]', id=f"projects/acme-ml/topics/{topic}")


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    assert TOOLS.exists(), "Terraform is not installed; run tests/terraform/setup.sh"
    return Workspace(tmp_path_factory.mktemp("deployment") / "terraform")


@pytest.fixture(scope="session")
def states(workspace):
    return workspace.states(".")


@pytest.fixture(scope="session")
def bootstrap(workspace):
    return workspace.states("bootstrap")["with_repository"]


@pytest.fixture(params=["files", "tables", "several"])
def example(request):
    return request.param


@pytest.fixture
def state(states, example):
    return states[example]
