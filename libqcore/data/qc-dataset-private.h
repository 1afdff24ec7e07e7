#pragma once

#include "data/qc-data-kind.h"
#include "data/qc-dataset.h"

typedef struct {
  char *path;
  char *label_name; /* NULL without a label */
  int label;
} QcDatasetEntry;

/* Each appends to `entries`, and leaves the labels as names. A class folder is added to the set
 * `classes` even if it is empty. */
gboolean qc_dataset_scan_folder(const char *folder, GArray *entries, GHashTable *classes,
                                GError **error);
gboolean qc_dataset_read_list(const char *list, const char *root, GArray *entries, GError **error);

/* Whether a label is written as a decimal number, such as 7, 007 or 7.0. */
gboolean qc_label_parse_number(const char *name, double *number);

/* Whether a label is a number that can be a class. */
gboolean qc_label_is_class_number(const char *name);
