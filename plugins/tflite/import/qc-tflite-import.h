/* From a TflFile to a graph, in QDQ where the file is quantized.
 *
 * Images are channels-last in the file and channels-first in the graph. A tensor stays in the
 * layout that its producer gave it, and is transposed only for a reader that needs the other.
 *
 * The first error is kept in `error`. After it these functions still return values, of unknown
 * shape, so an operator's translation checks only what it uses as an index or a divisor. */
#pragma once

#include "../file/qc-tflite-file.h"

#include "base/qc-error.h"
#include "graph/qc-builder.h"

typedef enum {
  TFL_LAYOUT_STORED,
  TFL_LAYOUT_CHANNELS_FIRST,  /* NHWC as NCHW, and OHWI as OIHW */
  TFL_LAYOUT_LAST_AXIS_FIRST, /* for the weights of depthwise and transposed convolutions */
  TFL_N_LAYOUTS,
} TflLayout;

/* What is known of one of the file's tensors. */
typedef struct {
  QcValue *values[TFL_N_LAYOUTS]; /* real values; each is made when it is first asked for */
  TflLayout native;
  const TflTensor *constant; /* the tensor itself, or the constant that it is made from */
  gboolean only_convolved;   /* every reader is a convolution */
} TflSlot;

typedef struct {
  QcGraph *graph;
  const TflFile *file;
  TflSlot *slots; /* by tensor id */
  const TflOperator *op;
  const char *stem; /* new values are named after it */
  guint first_node; /* of those that `op` has added */
  TflLayout layout; /* in which `op` reads and gives its images */
  GError *error;
} TflImport;

/* Translates `op`, and returns its first output. It binds any others itself. */
typedef QcValue *TflImportFunc(TflImport *self);

typedef enum {
  TFL_WORKS_AS_STORED,
  TFL_WORKS_CHANNELS_FIRST,
  TFL_WORKS_EITHER_WAY,
} TflLayoutNeed;

typedef struct {
  TflImportFunc *import; /* NULL ends a list */
  TflCode code;
  TflLayoutNeed need;
  const char *custom_name;
} TflImportRule;

extern const TflImportRule tfl_import_layer_rules[], tfl_import_pointwise_rules[],
    tfl_import_shape_rules[], tfl_import_detection_rules[];

QcGraph *tfl_file_import(TflFile *file, GError **error);

/* qc-tflite-import-values.c */

/* Returns a value of unknown shape. */
QcValue *tfl_import_fail(TflImport *self, QcError code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

QcValue *tfl_import_tensor(TflImport *self, const TflTensor *tensor, TflLayout layout);
/* In the operator's layout. */
QcValue *tfl_import_input(TflImport *self, guint index);
/* A list of sizes or indices, as int64. It may be computed. */
QcValue *tfl_import_input_indices(TflImport *self, guint index);
/* The same where it must be constant. Returns how many there are. */
int tfl_import_input_ints(TflImport *self, guint index, gint64 ints[2 * QC_MAX_RANK]);
/* Where an axis of the file is in the operator's layout. */
gint64 tfl_import_axis(const TflImport *self, gint64 axis);

QcValue *tfl_import_ints(TflImport *self, const gint64 *ints, gsize count);
QcValue *tfl_import_int(TflImport *self, gint64 number);
QcValue *tfl_import_float(TflImport *self, float number);

/* A node that awaits its attributes and tfl_import_finish(). `second` may be NULL. */
QcNode *tfl_import_node(TflImport *self, const char *op, QcValue *first, QcValue *second);
QcValue *tfl_import_finish(TflImport *self, QcNode *node);
/* Both at once: without attributes, and with one. */
QcValue *tfl_import_apply(TflImport *self, const char *op, QcValue *first, QcValue *second);
QcValue *tfl_import_apply_with(TflImport *self, const char *op, QcValue *first, QcValue *second,
                               const char *attribute, gint64 number);
QcValue *tfl_import_reshape(TflImport *self, QcValue *value, const QcShape *shape);
QcValue *tfl_import_transpose(TflImport *self, QcValue *value, const gint64 *perm, gsize rank);
/* Along one axis. */
QcValue *tfl_import_slice(TflImport *self, QcValue *value, gint64 axis, gint64 start, gint64 end);
QcValue *tfl_import_clamp(TflImport *self, QcValue *value, float min, float max);
/* Applies the fused activation that the option in `slot` names. */
QcValue *tfl_import_activate(TflImport *self, QcValue *value, guint slot);

QcValue *tfl_import_dequantize(TflImport *self, QcValue *integers, const QcQuantParams *params,
                               int axis);
/* Rounds as `tensor` is, if that is quantized. */
QcValue *tfl_import_round(TflImport *self, QcValue *value, const TflTensor *tensor);
/* Makes `value` the operator's output, in the operator's layout. */
void tfl_import_bind(TflImport *self, guint index, QcValue *value);
