#pragma once

#include "image/qc-preprocessor.h"

G_BEGIN_DECLS

#define QC_TYPE_IMAGE_MAPPING (qc_image_mapping_get_type())
typedef struct _QcImageMapping QcImageMapping;

QC_API GType qc_image_mapping_get_type(void);
QC_API QcImageMapping *qc_image_mapping_new(QcPreprocessor *preprocessor, int width, int height,
                                            GError **error);
QC_API QcImageMapping *qc_image_mapping_new_identity(int width, int height);
QC_API QcImageMapping *qc_image_mapping_new_for_tensor(const QcTensorInfo *input,
                                                       const QcTensor *sample);
QC_API QcImageMapping *qc_image_mapping_copy(const QcImageMapping *self);
QC_API void qc_image_mapping_free(QcImageMapping *self);
QC_API void qc_image_mapping_get_image_size(const QcImageMapping *self, int *width, int *height);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcImageMapping, qc_image_mapping_free)

G_END_DECLS
