project: acme-ml
region: us-central1
pipelines:
  churn:
    source: {uri: gs://acme-drops/churn/}
    model: {name: projects/acme-ml/locations/us-central1/models/123}
    output: {uri: gs://acme-scores/churn/}
alerts:
  - url: slack://token-a/token-b/token-c
