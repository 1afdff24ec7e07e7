/* Ground truth in the formats that people have. Each error names the file, and the line if any. */
#pragma once

#include "data/qc-dataset-private.h"

/* Label files of Ultralytics and Darknet: a class and a box, a polygon or keypoints on each line.
 */
gboolean qc_read_yolo_labels(const char *path, const QcLabelSchema *schema, QcResults *truth,
                             GError **error);

/* A PNG whose grey levels or palette indices are classes, as HxW uint8. */
QcTensor *qc_read_png_mask(const char *path, GError **error);

/* Each appends to `entries`, and fills `schema`. `root` may be NULL. */
gboolean qc_dataset_read_yaml(const char *path, const char *root, const char *split,
                              GArray *entries, QcLabelSchema *schema, GError **error);
gboolean qc_dataset_read_coco(const char *path, const char *root, GArray *entries,
                              QcLabelSchema *schema, GError **error);
