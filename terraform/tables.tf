locals {
  dataset_of = {
    for table in setunion(local.source_tables, local.output_tables) : table => regex("^[^.]+\\.[^.]+", table)
  }
  source_datasets  = toset([for table in local.source_tables : local.dataset_of[table]])
  output_datasets  = toset([for table in local.output_tables : local.dataset_of[table]])
  created_datasets = setsubtract(local.output_datasets, setunion(local.source_datasets, var.existing_datasets))

  # A query cannot cross locations, so a new output dataset goes where the table that feeds it is.
  dataset_locations = merge(
    { for name, dataset in data.google_bigquery_dataset.existing : name => dataset.location },
    {
      for name in local.created_datasets : name => concat([
        for p in local.pipelines : try(data.google_bigquery_dataset.existing[local.dataset_of[p.source.table]].location, local.region)
        if try(local.dataset_of[p.output.table] == name && p.source.table != null, false)
      ], [local.region])[0]
    },
  )
  staging_locations = {
    for location in values(local.dataset_locations) :
    "${local.identifier}_staging_${lower(replace(location, "-", "_"))}" => location...
  }
  staging_datasets = [for name in keys(local.staging_locations) : "${local.project}.${name}"]

  # An audit entry is written in the project that owns the table.
  watched_tables = { for table in local.source_tables : split(".", table)[0] => split(".", table)... }
}

data "google_bigquery_dataset" "existing" {
  for_each = setsubtract(setunion(local.source_datasets, local.output_datasets), local.created_datasets)

  project    = split(".", each.key)[0]
  dataset_id = split(".", each.key)[1]
}

resource "google_bigquery_dataset" "output" {
  for_each = local.created_datasets

  project         = split(".", each.key)[0]
  dataset_id      = split(".", each.key)[1]
  location        = local.dataset_locations[each.key]
  deletion_policy = "ABANDON"

  lifecycle {
    ignore_changes = [location]
  }
}

# No default expiry: the engine drops a run's tables once the run is resolved.
resource "google_bigquery_dataset" "staging" {
  for_each = local.staging_locations

  dataset_id  = each.key
  location    = each.value[0]
  description = "Working tables of dropscore's unresolved runs."
  # It may hold the only copy of a held run's rows.
  deletion_policy = "ABANDON"
}

resource "google_logging_project_sink" "tables" {
  for_each = local.watched_tables

  project                = each.key
  name                   = "${local.project}-${local.deployment}-tables"
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.all["tables"].id}"
  unique_writer_identity = true

  # ":" also matches a load into one partition, table$20270101. Reads have neither kind of metadata.
  filter = <<-FILTER
    resource.type="bigquery_dataset"
    protoPayload.resourceName:(${join(" OR ", [for parts in each.value : format("\"projects/%s/datasets/%s/tables/%s\"", parts...)])})
    (protoPayload.metadata.tableDataChange:* OR protoPayload.metadata.tableCreation:*)
  FILTER
}
