/* What a path holds, by its name or else by its first bytes. */
#pragma once

#include "base/qc-api.h"

typedef enum {
  QC_DATA_IMAGES, /* for qc_dataset_open(), which also reports a path that does not exist */
  QC_DATA_TENSORS,
  QC_DATA_VIDEO,
} QcDataKind;

QC_PRIVATE_API QcDataKind qc_data_kind_detect(const char *path);
gboolean qc_data_is_image(const char *path);
