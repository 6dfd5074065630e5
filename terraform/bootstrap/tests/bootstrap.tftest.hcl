mock_provider "google" {
  source = "../tests/mocks"
}

mock_provider "time" {}

variables {
  config = "../tests/files.yaml"
}

run "without_repository" {
  assert {
    condition     = length(google_cloudbuild_trigger.build) == 0 && strcontains(output.deploy_command, "_ACTION=apply")
    error_message = "With no repository there should be a command in place of the triggers."
  }
}

run "with_repository" {
  variables {
    repository = "projects/acme-ml/locations/us-east1/connections/github/repositories/scoring"
    smoke      = { file = "smoke/churn.csv" }
  }

  assert {
    condition     = alltrue([for trigger in google_cloudbuild_trigger.build : trigger.location == "us-east1"])
    error_message = "A trigger belongs in its connection's region."
  }
}
