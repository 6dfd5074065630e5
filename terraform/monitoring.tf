# Alerts that reach a person even when no function of ours runs.

locals {
  channels     = concat([for channel in google_monitoring_notification_channel.email : channel.id], tolist(var.monitoring_channels))
  our_services = "one_of(${join(", ", [for name in local.service_names : jsonencode(name)])})"

  # Each fires when its metric, summed over ten minutes, passes `above`.
  failures = {
    "dead letters" = {
      metric   = "pubsub.googleapis.com/subscription/dead_letter_message_count"
      resource = "pubsub_subscription"
      where    = "resource.labels.subscription_id = one_of(${join(", ", [for id in local.subscription_ids : jsonencode(basename(id))])})"
      by       = "resource.label.subscription_id"
      above    = 0
      advice   = "Pub/Sub gave up on a message. Read it with `gcloud pubsub subscriptions pull ${google_pubsub_subscription.kept.name}`, then read the function's log."
    }
    # A few errors are ordinary: a function fails a message so as to be given it again. A 429 only means busy.
    "function errors" = {
      metric   = "run.googleapis.com/request_count"
      resource = "cloud_run_revision"
      where    = "resource.labels.service_name = ${local.our_services} AND metric.labels.response_code_class != \"2xx\" AND metric.labels.response_code != \"429\""
      by       = "resource.label.service_name"
      above    = 4
      advice   = "A function keeps failing. Run `dropscore doctor`, then read the function's log."
    }
    "worker errors" = {
      metric   = "run.googleapis.com/job/completed_execution_count"
      resource = "cloud_run_job"
      where    = "resource.labels.job_name = \"${local.worker_name}\" AND metric.labels.result = \"failed\""
      by       = "resource.label.job_name"
      above    = 0
      advice   = "A step on a large file failed. Read the log of the Cloud Run job ${local.worker_name}."
    }
  }
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.monitoring_emails

  display_name = "${local.deployment}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }
}

resource "google_logging_metric" "ticks" {
  name   = "${local.identifier}_ticks"
  filter = "resource.labels.service_name=\"${local.service_names.on_tick}\" AND jsonPayload.message=\"tick_done\""
}

resource "google_monitoring_alert_policy" "tick_stopped" {
  display_name          = "${local.deployment}: the tick has stopped"
  combiner              = "OR"
  severity              = "CRITICAL"
  notification_channels = local.channels

  conditions {
    display_name = "No tick has finished for 15 minutes"

    # Unlike an absence condition, this also fires if the tick has never run.
    condition_prometheus_query_language {
      query    = "absent(sum(increase(logging_googleapis_com:user_${google_logging_metric.ticks.name}{monitored_resource=\"cloud_run_revision\"}[5m])) > 0)"
      duration = "600s"
      # Cloud Monitoring takes minutes to learn of a new metric, which would fail the first apply.
      disable_metric_validation = true
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = "No job is being started or collected. Run `dropscore doctor`, then read the log of ${local.service_names.on_tick}."
  }

  depends_on = [google_cloud_scheduler_job.tick]
}

resource "google_monitoring_alert_policy" "failure" {
  for_each = local.failures

  display_name          = "${local.deployment}: ${each.key}"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = local.channels

  conditions {
    display_name = "More than ${each.value.above} in 10 minutes"

    condition_threshold {
      filter          = "metric.type = \"${each.value.metric}\" AND resource.type = \"${each.value.resource}\" AND ${each.value.where}"
      comparison      = "COMPARISON_GT"
      threshold_value = each.value.above
      duration        = "0s"

      aggregations {
        alignment_period     = "600s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
        group_by_fields      = [each.value.by]
      }
    }
  }

  # These metrics fall silent rather than to zero.
  alert_strategy {
    auto_close = "1800s"
  }

  documentation {
    mime_type = "text/markdown"
    content   = each.value.advice
  }
}
