# Run by `make test-terraform`, which makes the bundles first and checks more of each resulting state.

mock_provider "google" {
  source = "./tests/mocks"
}

mock_provider "time" {}

variables {
  monitoring_emails = ["ops@example.com"]
}

run "files" {
  variables {
    config = "tests/files.yaml"
  }

  assert {
    condition     = keys(google_storage_bucket.data) == ["acme-drops", "acme-ml-dropscore-state", "acme-scores"]
    error_message = "Each bucket named should be created."
  }

  assert {
    condition     = one(values(google_storage_notification.uploads)).object_name_prefix == "churn/"
    error_message = "Only the source folder should be watched, and not churn-old/ beside it."
  }

  assert {
    condition     = length(google_bigquery_dataset.staging) + length(google_logging_project_sink.tables) == 0
    error_message = "A file pipeline needs nothing in BigQuery."
  }
}

run "tables" {
  state_key = "tables"

  variables {
    config = "tests/tables.yaml"
  }

  assert {
    condition     = google_bigquery_dataset.output["acme-ml.scores"].location == "US"
    error_message = "A new output dataset belongs beside its source, not in the region."
  }

  assert {
    condition     = strcontains(google_logging_project_sink.tables["acme-ml"].filter, "\"projects/acme-ml/datasets/crm/tables/leads\"")
    error_message = "The sink should match the source table."
  }
}

run "several" {
  state_key = "several"

  variables {
    config           = "tests/several.yaml"
    existing_buckets = ["acme-shared", "partner-images"]
    operators        = ["group:ml-ops@example.com"]
  }

  assert {
    condition     = keys(google_storage_bucket.data) == ["acme-drops", "acme-scores"]
    error_message = "Existing buckets should be left as they are."
  }

  assert {
    condition     = keys(google_storage_notification.uploads) == ["gs://acme-drops/churn/", "gs://partner-images/"]
    error_message = "A folder inside a watched one needs no notification of its own."
  }

  assert {
    condition     = data.google_storage_project_service_account.of_bucket["partner-images"].project == "5678"
    error_message = "A bucket's notifications come from its own project's agent."
  }

  assert {
    condition     = { for name, dataset in google_bigquery_dataset.output : name => dataset.location } == { "acme-ml.file_scores" = "us-central1", "acme-ml.scores" = "US" }
    error_message = "Only missing output datasets should be created, each beside what feeds it."
  }

  assert {
    condition     = keys(google_logging_project_sink.tables) == ["acme-data"]
    error_message = "There should be one sink, in the project that owns the tables."
  }
}

run "a_written_out_alert_url_is_refused" {
  command   = plan
  state_key = "refusals"

  variables {
    config = "tests/written_out_secret.yaml"
  }

  expect_failures = [google_storage_bucket_object.config]
}

run "nobody_to_tell_is_refused" {
  command   = plan
  state_key = "refusals"

  variables {
    config            = "tests/files.yaml"
    monitoring_emails = []
  }

  expect_failures = [var.monitoring_emails]
}
