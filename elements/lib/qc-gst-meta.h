#pragma once

#include <gst/gst.h>

#include "data/qc-dataset.h"
#include "image/qc-image-mapping.h"
#include "model/qc-model.h"

G_BEGIN_DECLS

/**
 * QC_GST_MODEL_CAPS:
 *
 * The caps of empty buffers that each refer to a model.
 */
#define QC_GST_MODEL_CAPS "application/x-qcore-model"

/**
 * QC_GST_IMAGE_CAPS:
 *
 * The caps of buffers that each hold a whole image file, of any type.
 */
#define QC_GST_IMAGE_CAPS "application/x-qcore-image"

QC_API void qc_gst_buffer_set_sample(GstBuffer *buffer, const char *path, guint64 index, int label);
QC_API gboolean qc_gst_buffer_get_sample(GstBuffer *buffer, const char **path, guint64 *index,
                                         int *label);
QC_API char *qc_gst_buffer_name_sample(GstBuffer *buffer);
QC_API void qc_gst_buffer_set_dataset(GstBuffer *buffer, QcDataset *dataset);
QC_API QcDataset *qc_gst_buffer_get_dataset(GstBuffer *buffer);
QC_API void qc_gst_buffer_set_mapping(GstBuffer *buffer, const QcImageMapping *mapping);
QC_API const QcImageMapping *qc_gst_buffer_get_mapping(GstBuffer *buffer);
QC_API void qc_gst_buffer_set_read_error(GstBuffer *buffer, const GError *cause);
QC_API const GError *qc_gst_buffer_get_read_error(GstBuffer *buffer);
QC_API void qc_gst_buffer_set_generation(GstBuffer *buffer, guint generation);
QC_API gboolean qc_gst_buffer_get_generation(GstBuffer *buffer, guint *generation);
QC_API GstBuffer *qc_gst_buffer_new_model(QcModel *model);
QC_API QcModel *qc_gst_buffer_get_model(GstBuffer *buffer);
QC_API GList *qc_gst_message_get_results(GstMessage *message);

G_END_DECLS
