locals {
  # The same grant may follow from two rules, as when sources and scores share a bucket.
  grants = {
    for kind, rules in local.rules : kind => merge([
      for rule in rules : {
        for pair in setproduct(toset(rule.on), toset(rule.to)) :
        "${pair[1]}: ${rule.role} on ${pair[0]}" => { on = pair[0], role = "roles/${rule.role}", to = pair[1] }
      }
    ]...)
  }

  members = merge(
    { for name, account in google_service_account.all : name => account.member },
    { for operator in var.operators : operator => operator },
    { for bucket, agent in data.google_storage_project_service_account.of_bucket : "storage agent of ${bucket}" => agent.member },
    { for project, sink in google_logging_project_sink.tables : "sink in ${project}" => sink.writer_identity },
    { "pubsub agent" = "serviceAccount:service-${data.google_project.own.number}@gcp-sa-pubsub.iam.gserviceaccount.com" },
    [
      for project in data.google_project.of_model :
      { "vertex agent of ${project.project_id}" = "serviceAccount:service-${project.number}@gcp-sa-aiplatform.iam.gserviceaccount.com" }
    ]...
  )

  # What `dropscore doctor` holds the live policies to.
  manifest = {
    config = local.config_uri
    grants = flatten([
      for kind, grants in local.grants : [
        for grant in grants : { kind = kind, on = grant.on, role = grant.role, member = local.members[grant.to] }
      ]
    ])
  }
}

resource "google_service_account" "all" {
  for_each = toset(concat(local.runtimes, ["builder", "push"]))

  account_id   = "${local.deployment}-${replace(each.key, "_", "-")}"
  display_name = "dropscore: ${each.key}"
}

resource "google_storage_bucket_iam_member" "grant" {
  for_each = local.grants.bucket

  bucket     = each.value.on
  role       = each.value.role
  member     = local.members[each.value.to]
  depends_on = [google_storage_bucket.data, google_storage_bucket.code]
}

# Not google_bigquery_dataset_iam_member, which would strip the dataset of its authorised views.
resource "google_bigquery_dataset_access" "grant" {
  for_each = local.grants.dataset

  project        = split(".", each.value.on)[0]
  dataset_id     = split(".", each.value.on)[1]
  role           = each.value.role
  user_by_email  = startswith(each.value.to, "group:") ? null : split(":", local.members[each.value.to])[1]
  group_by_email = startswith(each.value.to, "group:") ? trimprefix(each.value.to, "group:") : null
  depends_on     = [google_bigquery_dataset.output, google_bigquery_dataset.staging]
}

resource "google_pubsub_topic_iam_member" "grant" {
  for_each = local.grants.topic

  topic      = each.value.on
  role       = each.value.role
  member     = local.members[each.value.to]
  depends_on = [google_pubsub_topic.all]
}

resource "google_pubsub_subscription_iam_member" "grant" {
  for_each = local.grants.subscription

  subscription = each.value.on
  role         = each.value.role
  member       = local.members[each.value.to]
  depends_on   = [google_pubsub_subscription.push]
}

resource "google_project_iam_member" "grant" {
  for_each = local.grants.project

  project = each.value.on
  role    = each.value.role
  member  = local.members[each.value.to]
}

resource "google_service_account_iam_member" "grant" {
  for_each = local.grants.account

  service_account_id = "projects/-/serviceAccounts/${each.value.on}"
  role               = each.value.role
  member             = local.members[each.value.to]
}

resource "google_secret_manager_secret_iam_member" "grant" {
  for_each = local.grants.secret

  secret_id = each.value.on
  role      = each.value.role
  member    = local.members[each.value.to]
}

# On the Cloud Run service behind each function: the function itself does not take this role.
resource "google_cloud_run_v2_service_iam_member" "grant" {
  for_each = local.grants.service

  name       = each.value.on
  role       = each.value.role
  member     = local.members[each.value.to]
  depends_on = [google_cloudfunctions2_function.all]

  lifecycle {
    # A function that is made anew has lost its policy.
    replace_triggered_by = [terraform_data.services]
  }
}

resource "terraform_data" "services" {
  triggers_replace = local.function_uris
}

resource "google_cloud_run_v2_job_iam_member" "grant" {
  for_each = local.grants.job

  name       = each.value.on
  role       = each.value.role
  member     = local.members[each.value.to]
  depends_on = [google_cloud_run_v2_job.worker]
}

resource "google_artifact_registry_repository_iam_member" "builder" {
  repository = google_artifact_registry_repository.functions.id
  role       = "roles/artifactregistry.writer"
  member     = local.members.builder
}

# Google copies each bundle to a bucket of its own making, and the build reads it there.
resource "google_project_iam_member" "builder_reads_bundles" {
  project = local.project
  role    = "roles/storage.objectViewer"
  member  = local.members.builder

  condition {
    title = "${local.deployment}: function sources"
    expression = join(" || ", [
      for prefix in ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-"] :
      "resource.name.startsWith(\"projects/_/buckets/${prefix}\")"
    ])
  }
}

# A new grant takes a minute or more to hold, and a function that starts before then fails its deploy.
resource "time_sleep" "grants_spread" {
  create_duration = "120s"
  triggers        = { grants = sha256(jsonencode(local.grants)) }

  depends_on = [
    google_artifact_registry_repository_iam_member.builder,
    google_bigquery_dataset_access.grant,
    google_project_iam_member.builder_reads_bundles,
    google_project_iam_member.grant,
    google_pubsub_topic_iam_member.grant,
    google_secret_manager_secret_iam_member.grant,
    google_service_account_iam_member.grant,
    google_storage_bucket_iam_member.grant,
  ]
}

resource "google_storage_bucket_object" "manifest" {
  bucket       = google_storage_bucket.code.name
  name         = "deployed.json"
  content      = jsonencode(local.manifest)
  content_type = "application/json"
  depends_on   = [google_pubsub_subscription_iam_member.grant]
}
