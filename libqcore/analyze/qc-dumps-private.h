/* The files of MNN's quantization tools: a scale file, and tensors as text. */
#pragma once

#include <glib.h>

/* One output of one op. */
typedef struct {
  char *file;
  char *trimmed_file;           /* the same for the op's name without spaces around it */
  GArray *scales, *zero_points; /* double; a zero point for each scale */
  double min, max;              /* the limits of the quantized values */
} QcDumpEntry;

/* An array of QcDumpEntry, for the outputs that have scales. */
GArray *qc_dump_read_scales(const char *path, GError **error);
/* An array of double. `width` is how many the first line has. */
GArray *qc_dump_read_tensor(const char *path, guint *width, GError **error);

char *qc_dump_file_name(const char *op, guint output);
/* Sets the error for a folder that cannot be made, from an errno value, and returns FALSE. */
gboolean qc_fail_on_folder(const char *path, int code, GError **error);
