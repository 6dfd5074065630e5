locals {
  # The fields of the engine's run_finished line that become metrics.
  run_figures = toset(["received", "scored", "rejected", "failed", "delay_seconds", "cost_usd", "node_hours"])

  # A run may finish in a function or in the worker, and PromQL takes one resource type at a time.
  hourly = {
    for series in setproduct(local.run_figures, ["sum", "count", "bucket"]) : join("_", series) => join(" or ", [
      for type in ["cloud_run_revision", "cloud_run_job"] :
      "increase(logging_googleapis_com:user_${google_logging_metric.run[series[0]].name}_${series[1]}{monitored_resource=\"${type}\"}[1h])"
    ])
  }
  charts = [
    { title = "Runs in the past hour", query = "sum by (pipeline, status) (${local.hourly.received_count})" },
    { title = "Delay, 95th percentile (s)", query = "histogram_quantile(0.95, sum by (pipeline, le) (${local.hourly.delay_seconds_bucket}))" },
    { title = "Rows received in the past hour", query = "sum by (pipeline) (${local.hourly.received_sum})" },
    { title = "Rows scored in the past hour", query = "sum by (pipeline) (${local.hourly.scored_sum})" },
    { title = "Rows rejected in the past hour", query = "sum by (pipeline) (${local.hourly.rejected_sum})" },
    { title = "Rows failed in the past hour", query = "sum by (pipeline) (${local.hourly.failed_sum})" },
    { title = "Vertex AI cost in the past hour (USD)", query = "sum by (pipeline) (${local.hourly.cost_usd_sum})" },
    { title = "Node hours in the past hour", query = "sum by (pipeline) (${local.hourly.node_hours_sum})" },
  ]
}

resource "google_logging_metric" "run" {
  for_each = local.run_figures

  name   = "${local.identifier}_run_${each.key}"
  filter = <<-FILTER
    jsonPayload.message="run_finished" AND jsonPayload.${each.key}>=0
    (resource.labels.service_name=(${join(" OR ", [for name in local.service_names : jsonencode(name)])}) OR resource.labels.job_name="${local.worker_name}")
  FILTER

  value_extractor  = "EXTRACT(jsonPayload.${each.key})"
  label_extractors = { pipeline = "EXTRACT(jsonPayload.pipeline)", status = "EXTRACT(jsonPayload.status)" }

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "DISTRIBUTION"

    labels {
      key = "pipeline"
    }

    labels {
      key = "status"
    }
  }

  bucket_options {
    exponential_buckets {
      scale              = 1
      growth_factor      = 1.5
      num_finite_buckets = 40
    }
  }
}

resource "google_monitoring_dashboard" "runs" {
  dashboard_json = jsonencode({
    displayName = "${local.deployment}: runs, rows, delay and cost"
    gridLayout = {
      columns = "2"
      widgets = [
        for chart in local.charts : {
          title   = chart.title
          xyChart = { dataSets = [{ plotType = "LINE", targetAxis = "Y1", timeSeriesQuery = { prometheusQuery = chart.query } }] }
        }
      ]
    }
  })
}
