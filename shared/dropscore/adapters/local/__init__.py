"""The ports on one machine: a folder, an in-process queue and a batch runner."""
