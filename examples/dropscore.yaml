# The pipeline that `make demo` runs. A deployment adds project, region, source, model.name and output.
pipelines:
  biopsies:
    id: sample_id
    features:
      mean radius: {type: float, min: 0}
      mean texture: {type: float, min: 0}
      mean smoothness: {type: float, min: 0, max: 1}
      mean concavity: {type: float, min: 0, max: 1}
      worst area: {type: float, min: 0}
    keep: [diagnosis]
    model:
      method: predict_proba
    # The model answers [benign, malignant]; keep the second.
    prediction: {select: 1, type: float, min: 0, max: 1}
