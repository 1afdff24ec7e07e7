core_gir_headers += ['data/qc-dataset.h']
core_module_headers += ['data/qc-npy.h']
core_gir_sources += files('qc-dataset.c')
core_sources += files(
  'qc-data-kind.c',
  'qc-dataset-coco.c',
  'qc-dataset-folder.c',
  'qc-dataset-list.c',
  'qc-dataset-truth.c',
  'qc-dataset-yaml.c',
  'qc-json-cursor.c',
  'qc-npy-reader.c',
  'qc-npy-writer.c',
  'qc-png-mask.c',
  'qc-sample-shape.c',
  'qc-yolo-labels.c',
)
core_deps += [dependency('libpng', include_type: 'system')]
