# What Google would compute. Mocked values are otherwise random text, which the provider's checks refuse.

mock_data "google_project" {
  defaults = { number = "1234" }
}

mock_data "google_storage_bucket" {
  defaults = { project_number = 5678 }
}

mock_data "google_storage_project_service_account" {
  defaults = { member = "serviceAccount:service-1234@gs-project-accounts.iam.gserviceaccount.com" }
}

mock_data "google_bigquery_dataset" {
  defaults = { location = "US" }
}

mock_resource "google_logging_project_sink" {
  defaults = { writer_identity = "serviceAccount:service-1234@gcp-sa-logging.iam.gserviceaccount.com" }
}

mock_resource "google_artifact_registry_repository" {
  defaults = { id = "projects/acme-ml/locations/us-central1/repositories/functions" }
}

mock_resource "google_pubsub_topic" {
  defaults = { id = "projects/acme-ml/topics/any" }
}

mock_resource "google_service_account" {
  defaults = {
    id     = "projects/acme-ml/serviceAccounts/any@acme-ml.iam.gserviceaccount.com"
    email  = "any@acme-ml.iam.gserviceaccount.com"
    member = "serviceAccount:any@acme-ml.iam.gserviceaccount.com"
  }
}
