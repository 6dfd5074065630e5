"""From a job's output files to a run's scores and rejects."""
