output "dashboard" {
  description = "Where to see runs, rows, delay and cost."
  value       = "https://console.cloud.google.com/monitoring/dashboards/builder/${basename(google_monitoring_dashboard.runs.id)}?project=${local.project}"
}

output "identities" {
  description = "The service account of each function and of the worker."
  value       = { for name in local.runtimes : name => google_service_account.all[name].email }
}

output "runs_topic" {
  description = "One message per finished run, for consumers to subscribe to."
  value       = google_pubsub_topic.all["runs"].id
}
