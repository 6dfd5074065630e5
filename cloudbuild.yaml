# Lints, tests, bundles and plans; with _ACTION=apply it then deploys. terraform/bootstrap makes the triggers
# and sets the substitutions. Scripts read them from the environment, so a value is never run as code.
substitutions:
  _ACTION: plan
  _STATE_BUCKET: ""
  _IMAGES: ""
  _SMOKE_FILE: ""
  _SMOKE_PIPELINE: ""
  _SMOKE_MODEL: ""

options:
  automapSubstitutions: true
  substitutionOption: ALLOW_LOOSE
  # A build with its own service account does not start without it.
  logging: CLOUD_LOGGING_ONLY
  env:
    - TF_IN_AUTOMATION=1
    - TF_INPUT=0

timeout: 7200s

steps:
  - id: lint
    name: python:3.13
    script: make lint

  - id: test
    name: python:3.13
    waitFor: [lint]
    script: make test

  - id: bundle
    name: python:3.13
    waitFor: [lint]
    script: |
      #!/bin/sh
      set -eu
      .venv/bin/python functions/bundle.py
      python -m zipfile -e build/bundles/worker.zip build/worker

  - id: image
    name: gcr.io/cloud-builders/docker
    waitFor: [test, bundle]
    script: |
      #!/bin/sh
      set -eu
      image="$_IMAGES/worker:$(sha256sum build/bundles/worker.zip | cut -c 1-16)"
      docker build --tag "$image" build/worker
      if [ "$_ACTION" = apply ]; then docker push "$image"; fi

  - id: plan
    name: hashicorp/terraform:1.15.5
    waitFor: [image]
    dir: terraform
    script: |
      #!/bin/sh
      set -eu
      terraform init -backend-config="bucket=$_STATE_BUCKET"
      # A pull request's identity cannot write, not even a lock.
      if [ "$_ACTION" = apply ]; then lock=-lock-timeout=30m; else lock=-lock=false; fi
      terraform plan "$lock" -out=../build/plan

  - id: apply
    name: hashicorp/terraform:1.15.5
    waitFor: [plan]
    dir: terraform
    script: |
      #!/bin/sh
      set -eu
      if [ "$_ACTION" = apply ]; then terraform apply -lock-timeout=30m ../build/plan; fi

  - id: smoke
    name: python:3.13
    waitFor: [apply]
    script: |
      #!/bin/sh
      set -eu
      if [ "$_ACTION" = apply ] && [ -n "${_SMOKE_FILE:-}" ]; then
        .venv/bin/dropscore doctor --smoke "$_SMOKE_FILE" \
          ${_SMOKE_PIPELINE:+--pipeline "$_SMOKE_PIPELINE"} ${_SMOKE_MODEL:+--model "$_SMOKE_MODEL"}
      fi
