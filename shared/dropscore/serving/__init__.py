"""Scoring with a saved model: the one code path behind a laptop and the serving container."""
