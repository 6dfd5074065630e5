"""The use cases. Each reads the stored record and takes whichever step is missing."""
