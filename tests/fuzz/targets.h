/* What the fuzzer and the replay share. Both run in a folder that workspace.py has filled. */
#pragma once

#include "qcore.h"

/* Where a target reads several files, an input holds them in order, with this between. */
#define FILE_SEPARATOR "\n--next file--\n"
#define MAX_FILES 3

typedef struct {
  const char *name;
  const char *files[MAX_FILES + 1];
  gboolean (*read)(const char *first_file, GError **error);
  gboolean starts_with_protobuf;
} Target;

/* Exits with the known names if there is no such target. */
const Target *find_target(const char *name);
gsize measure_first_file(const guint8 *data, gsize size);

/* The refusal, or NULL where the input was taken. Aborts on a refusal without a message. */
GError *try_input(const Target *target, const guint8 *data, gsize size);

/* models.c: as much of what a user does with a model as is quick at its size. */
gboolean use_model(QcModel *model, GError **error);
/* Quantizes, exports, reloads and runs. */
gboolean use_quantizer(QcQuantizer *quantizer, QcModel *model, GError **error);
