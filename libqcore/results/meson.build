core_gir_headers += [
  'results/qc-class-names.h',
  'results/qc-prediction.h',
  'results/qc-predictor.h',
  'results/qc-result.h',
  'results/qc-results.h',
  'results/qc-tensor-decoder.h',
]
core_module_headers += ['results/qc-scores.h']
core_gir_sources += files(
  'qc-class-names.c',
  'qc-prediction.c',
  'qc-predictor.c',
  'qc-result-mask.c',
  'qc-result.c',
  'qc-results-json.c',
  'qc-results.c',
  'qc-suppression.c',
  'qc-tensor-decoder.c',
)
core_sources += files(
  'decoders/qc-boxes-decoder.c',
  'decoders/qc-classes-decoder.c',
  'decoders/qc-decoders.c',
  'decoders/qc-detections-decoder.c',
  'decoders/qc-detr-decoder.c',
  'decoders/qc-guess.c',
  'decoders/qc-head.c',
  'decoders/qc-mask-decoder.c',
  'decoders/qc-probe.c',
  'decoders/qc-stored-labels.c',
  'decoders/qc-table.c',
  'decoders/qc-yolo-decoder.c',
  'qc-scores.c',
  'qc-tensor-ids.c',
)
