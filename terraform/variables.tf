variable "bundles" {
  description = "The folder that functions/bundle.py wrote."
  type        = string
  default     = "../build/bundles"
}

variable "config" {
  description = "The path of dropscore.yaml."
  type        = string
  default     = "../dropscore.yaml"
}

variable "existing_buckets" {
  description = "Buckets named in the configuration that are already there. The others are created."
  type        = set(string)
  default     = []
}

variable "existing_datasets" {
  description = "Output datasets (project.dataset) that are already there. The others are created."
  type        = set(string)
  default     = []
}

variable "max_instances" {
  description = "How many files may be prepared at once, and how many jobs joined."
  type        = number
  default     = 10
}

variable "monitoring_channels" {
  description = "Cloud Monitoring channels (projects/P/notificationChannels/ID) told when dropscore itself is down."
  type        = set(string)
  default     = []
}

variable "monitoring_emails" {
  description = "Addresses told when dropscore itself is down."
  type        = set(string)
  default     = []

  validation {
    condition     = length(var.monitoring_emails) + length(var.monitoring_channels) > 0
    error_message = "Nobody would hear that dropscore has stopped. Set monitoring_emails or monitoring_channels in terraform/terraform.tfvars."
  }
}

variable "operators" {
  description = "Who may run dropscore commands against the deployment, such as group:ml-ops@example.com."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.operators : can(regex("^(user|group|serviceAccount):.+@", member))])
    error_message = "Write each operator as user:ADDRESS, group:ADDRESS or serviceAccount:ADDRESS."
  }
}
