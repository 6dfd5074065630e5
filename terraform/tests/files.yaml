project: acme-ml
region: us-central1
pipelines:
  churn:
    source: {uri: gs://acme-drops/churn}
    id: customer_id
    features:
      tenure: {type: int, min: 0}
      partner: {type: string, values: [Yes, No]}
    model: {name: projects/acme-ml/locations/us-central1/models/123@champion}
    output: {uri: gs://acme-scores/churn/}
