#pragma once

#include "data/qc-data-kind.h"
#include "data/qc-dataset.h"

#define QC_MAX_NAME_BYTES 1024

/* What a data.yaml or COCO's JSON says of all its labels. It is reference-counted. */
typedef struct {
  GPtrArray *names; /* may be empty */
  guint n_classes;  /* 0 if it is not stated */
  guint n_keypoint_values;
  char *mask_folder;      /* or NULL */
  gboolean labels_beside; /* whether any image has a text file of its own name beside it */
} QcLabelSchema;

typedef struct {
  double x, y, width, height;
  int class_id;
  gboolean crowd;
} QcLabelledBox;

typedef struct {
  char *path;
  char *label_name; /* NULL without a label */
  int label;
  QcLabelSchema *schema; /* or NULL */
  GArray *boxes;         /* QcLabelledBox, from COCO's JSON; or NULL */
  double width, height;  /* to which those refer; 0 if not stated */
} QcDatasetEntry;

/* qc-dataset-truth.c: the images of a folder that has labels or masks beside them, or NULL. */
char *qc_dataset_find_image_folder(const char *folder);
void qc_label_schema_find_labels_beside(QcLabelSchema *self, const GArray *entries);
gboolean qc_dataset_entry_load_truth(const QcDatasetEntry *entry, QcTask task, int width,
                                     int height, QcResults **truth, GError **error);

/* Each appends to `entries`, and leaves the labels as names. A class folder is added to the set
 * `classes` even if it is empty. */
gboolean qc_dataset_scan_folder(const char *folder, GArray *entries, GHashTable *classes,
                                GError **error);
gboolean qc_dataset_read_list(const char *list, const char *root, GArray *entries, GError **error);

/* Whether a label is written as a decimal number, such as 7, 007 or 7.0. */
gboolean qc_label_parse_number(const char *name, double *number);

/* Whether a label is a number that can be a class. */
gboolean qc_label_is_class_number(const char *name);
