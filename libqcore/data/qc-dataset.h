#pragma once

#include "results/qc-class-names.h"
#include "results/qc-results.h"

G_BEGIN_DECLS

#define QC_NO_LABEL (-1)

#define QC_TYPE_DATASET (qc_dataset_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcDataset, qc_dataset, QC, DATASET, GObject)

QC_API QcDataset *qc_dataset_open(const char *location, const char *root, GError **error);
QC_API QcDataset *qc_dataset_open_split(const char *location, const char *root, const char *split,
                                        GError **error);

/* FALSE for an existing file that is neither an image nor text, such as a video. */
QC_API gboolean qc_dataset_accepts(const char *location);
QC_API void qc_dataset_append(QcDataset *self, QcDataset *other);

/* Keeps one part, "1/8" to "8/8". Shard before shuffling, so that parts do not depend on a seed. */
QC_API gboolean qc_dataset_shard(QcDataset *self, const char *shard, GError **error);
QC_API void qc_dataset_shuffle(QcDataset *self, guint32 seed);

QC_API guint qc_dataset_get_length(QcDataset *self);
QC_API const char *qc_dataset_get_path(QcDataset *self, guint index);
QC_API int qc_dataset_get_label(QcDataset *self, guint index);
QC_API const char *qc_dataset_get_label_name(QcDataset *self, guint index);
QC_API GStrv qc_dataset_get_class_names(QcDataset *self);
QC_API gboolean qc_dataset_load_truth(QcDataset *self, guint index, QcTask task, int width,
                                      int height, QcResults **truth, GError **error);

/* The bytes of one file, for qc_image_decode(). The error names the file. */
QC_API GBytes *qc_dataset_read(QcDataset *self, guint index, GError **error);

G_END_DECLS
