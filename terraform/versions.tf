terraform {
  required_version = ">= 1.9"

  # The bootstrap makes the bucket, and the build names it: terraform init -backend-config=bucket=NAME
  backend "gcs" {}

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
    time = {
      source  = "hashicorp/time"
      version = "~> 0.14"
    }
  }
}

provider "google" {
  project        = local.project
  region         = local.region
  default_labels = { dropscore-deployment = local.deployment }
}
