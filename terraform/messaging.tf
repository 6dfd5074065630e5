locals {
  # The function that each topic is pushed to.
  routes = {
    uploads      = "on_upload"
    tables       = "on_table_change"
    ticks        = "on_tick"
    job-states   = "on_job_state"
    alerts       = "on_alert"
    dead-letters = "on_alert"
  }
  topic_ids = {
    for topic in concat(keys(local.routes), ["runs"]) :
    topic => "projects/${local.project}/topics/${local.deployment}-${topic}"
  }
  # A dead letter that is given up on has nowhere further to go.
  dead_lettered = setsubtract(keys(local.routes), ["dead-letters"])
  subscription_ids = {
    for topic in keys(local.routes) : topic => "projects/${local.project}/subscriptions/${local.deployment}-${topic}"
  }
}

resource "google_pubsub_topic" "all" {
  for_each = local.topic_ids
  name     = basename(each.value)
}

# Ours rather than Eventarc's, whose deadline and dead-letter policy Terraform cannot set.
resource "google_pubsub_subscription" "push" {
  for_each = local.routes

  name                 = basename(local.subscription_ids[each.key])
  topic                = google_pubsub_topic.all[each.key].id
  ack_deadline_seconds = 600
  # The next tick does all that an old one would.
  message_retention_duration = each.key == "ticks" ? "1200s" : "604800s"

  push_config {
    # functions-framework takes the topic from the path.
    push_endpoint = "${local.function_uris[each.value]}/${local.topic_ids[each.key]}"

    oidc_token {
      service_account_email = google_service_account.all["push"].email
      audience              = local.function_uris[each.value]
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  expiration_policy {
    ttl = ""
  }

  dynamic "dead_letter_policy" {
    for_each = setintersection([each.key], local.dead_lettered)

    content {
      dead_letter_topic     = google_pubsub_topic.all["dead-letters"].id
      max_delivery_attempts = 20
    }
  }

  depends_on = [google_cloud_run_v2_service_iam_member.grant]
}

# Keeps dead letters for a person to pull, even if on_alert is what is broken.
resource "google_pubsub_subscription" "kept" {
  name                       = "${local.deployment}-dead-letters-kept"
  topic                      = google_pubsub_topic.all["dead-letters"].id
  message_retention_duration = "2678400s"

  expiration_policy {
    ttl = ""
  }
}

resource "google_cloud_scheduler_job" "tick" {
  name      = "${local.deployment}-tick"
  schedule  = "* * * * *"
  time_zone = "Etc/UTC"

  pubsub_target {
    topic_name = google_pubsub_topic.all["ticks"].id
    data       = base64encode(jsonencode({ kind = "ticked" }))
  }

  depends_on = [google_pubsub_subscription.push]
}
