output "deploy_command" {
  description = "Deploys the working tree as the main branch's trigger would. Run it at the top of the repository."
  value = join(" ", [
    "gcloud builds submit --project=${local.project} --region=${local.region}",
    "--service-account=${google_service_account.build["apply"].id}",
    "--substitutions=${join(",", [for name, value in merge(local.substitutions.apply, local.smoke) : "${name}=${value}"])}",
  ])
}

output "state_bucket" {
  description = "Where the deployment's Terraform state is kept."
  value       = google_storage_bucket.terraform.name
}
