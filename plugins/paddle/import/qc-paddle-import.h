/* From a Paddle program to a graph with ONNX's meaning, op by op.
 *
 * The first mistake is kept in `error`. The functions here still give usable values afterwards, so
 * a translation needs to check only what it computes with. */
#pragma once

#include "program/qc-paddle-program.h"
#include "qc-paddle-weights.h"

/* `*has_free_size` says whether the rule "free-input-size" overrode a declared size. */
QcGraph *pd_program_import(const PdProgram *program, gboolean *has_free_size, GError **error);

typedef struct {
  const PdProgram *program;
  QcGraph *graph;
  GHashTable *values;    /* what each variable holds now; Paddle-Lite reuses variables */
  GHashTable *readers;   /* of pd_program_map_readers() */
  GHashTable *quantized; /* from an activation to its latest quantized form */
  /* From quantized weights to their QcTensor of integers. They pass for float activations until
   * all nodes are inferred. */
  GHashTable *weights;
  gboolean has_free_size;
  const PdOp *op;   /* being translated */
  const char *name; /* of its result */
  GError *error;
} PdImport;

typedef struct {
  const char *type;
  const char *input, *output; /* the main slots */
  /* `x` is the main input, whose rank is known. Gives the main output, or NULL after a failure. */
  QcValue *(*translate)(PdImport *self, QcValue *x, const char *detail);
  const char *detail; /* for functions that several ops share */
} PdImportRule;

/* Each ends with an empty rule. */
extern const PdImportRule pd_layer_imports[], pd_pointwise_imports[], pd_shape_imports[],
    pd_marking_imports[];

/* Gives NULL. */
QcValue *pd_import_fail(PdImport *self, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* NULL where the slot has no such variable. */
QcValue *pd_import_input(PdImport *self, const char *slot, guint index);
/* Fails where it has none. */
QcValue *pd_import_require(PdImport *self, const char *slot);
/* The first op that reads the current op's result, or NULL. */
const PdOp *pd_import_next_op(const PdImport *self);
/* Makes `value` what a variable holds. */
void pd_import_bind(PdImport *self, const char *variable, QcValue *value);

/* A node with one output, and the inputs that are not NULL. Set its attributes, then finish it. */
QcNode *pd_import_start(PdImport *self, const char *op, QcValue *a, QcValue *b, QcValue *c);
QcValue *pd_import_finish(PdImport *self, QcNode *node);
QcValue *pd_import_apply(PdImport *self, const char *op, QcValue *a, QcValue *b);
QcValue *pd_import_apply_along(PdImport *self, const char *op, QcValue *x, gint64 axis);
QcValue *pd_import_clip(PdImport *self, QcValue *x, float min, float max);
QcValue *pd_import_transpose(PdImport *self, QcValue *x, const gint64 *order, gsize rank);

QcValue *pd_import_constant(PdImport *self, QcDType dtype, const QcShape *shape,
                            gconstpointer data);
QcValue *pd_import_scalar(PdImport *self, float number);
QcValue *pd_import_ints(PdImport *self, const gint64 *numbers, gsize count);

/* qc-paddle-import-shapes.c: sizes that come as a list of tensors or as one; NULL if neither. */
QcValue *pd_import_sizes(PdImport *self, const char *list_slot, const char *tensor_slot);
QcValue *pd_import_cast(PdImport *self, QcValue *x, QcDType dtype);

/* qc-paddle-import-pointwise.c: the activation that Paddle-Lite has fused into the current op. */
QcValue *pd_import_fused_activation(PdImport *self, QcValue *x, const char *attribute);

/* qc-paddle-import-markings.c: a layer's ports, quantized as any of the markings says. `axis` is
 * that of the weights' output channels. */
QcValue *pd_import_layer_input(PdImport *self, QcValue *x);
QcValue *pd_import_weights(PdImport *self, const char *slot, int axis);
QcValue *pd_import_bias(PdImport *self);
