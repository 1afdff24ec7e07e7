/* From a graph to a Paddle program, node by node. */
#pragma once

#include "program/qc-paddle-program.h"
#include "qc-paddle-weights.h"

typedef enum {
  PD_DIALECT_FAKE,   /* Paddle, with fake_quantize ops */
  PD_DIALECT_LINEAR, /* Paddle, with quantize_linear ops */
  PD_DIALECT_LITE,   /* Paddle-Lite's fused ops, with scales as attributes */
} PdDialect;

typedef enum {
  PD_TARGET_ARM,
  PD_TARGET_X86,
} PdTarget;

/* The error lists every node that Paddle has no op for. */
PdProgram *pd_graph_export(const QcGraph *graph, PdDialect dialect, GError **error);

/* qc-paddle-lite.c: does to a program of PD_DIALECT_LITE what Paddle-Lite's loader will not. */
gboolean pd_program_lower(PdProgram *self, PdTarget target, GError **error);
/* qc-paddle-lite-fuse.c */
void pd_program_fuse(PdProgram *self);
/* The variable in the slot Output or Out, or NULL. */
const char *pd_op_get_result(const PdOp *op);

/* qc-paddle-prepare.c: a copy without QuantizeLinear nodes and arithmetic on sizes. It is no longer
 * ONNX: these attributes say what is gone, and a Gemm's input may have more than two axes. */
QcGraph *pd_graph_prepare(const QcGraph *graph, PdDialect dialect, GError **error);
/* On a layer, or on an Identity that stands for a rounding: the step of its input. */
#define PD_STEP "paddle_step"
/* On a node that reshapes: the sizes, with 0 and -1 as Paddle takes them. */
#define PD_SIZES "paddle_sizes"
/* On one that shuffles channels, in place of three nodes. */
#define PD_GROUPS "paddle_groups"

typedef struct {
  PdProgram *program;
  PdDialect dialect;
  GHashTable *names;     /* of each QcValue's variable */
  GHashTable *roundings; /* a variable's name and a step, to the op that rounds it so */
  const QcNode *node;    /* being translated */
} PdExport;

typedef struct {
  const char *op;
  /* Gives NULL, or what Paddle lacks for this node. */
  const char *(*translate)(PdExport *self, const QcNode *node, const char *detail);
  const char *detail;
} PdExportRule;

/* Each ends with an empty rule. */
extern const PdExportRule pd_layer_exports[], pd_pointwise_exports[], pd_shape_exports[],
    pd_window_exports[], pd_resize_exports[];
#define PD_COMPUTED " with operands that are computed"
#define PD_NOT_AN_IMAGE " on other shapes than NCHW"
#define PD_WEIGHTS_ONLY " with only its weights quantized, which needs format paddle-lite"

/* The variable of a value; a constant becomes a parameter. */
const char *pd_export_name(PdExport *self, const QcValue *value);
const char *pd_export_parameter(PdExport *self, const char *stem, const char *suffix, QcDType dtype,
                                const QcShape *shape, gconstpointer data);
/* A new variable with the type and shape of `like`. */
const char *pd_export_temporary(PdExport *self, const QcValue *like, const char *suffix);
PdOp *pd_export_op(PdExport *self, const char *type, const char *input_slot, const char *input,
                   const char *output_slot, const char *output);
/* An op from X to Out, for the current node's first input and output. */
PdOp *pd_export_simple(PdExport *self, const char *type);
/* Gives `op` an output that only training reads, but that the loaders insist on. */
PdOp *pd_export_unused(PdExport *self, PdOp *op, const char *slot);

/* qc-paddle-export-shapes.c: `pads` are top, bottom, left and right. */
void pd_export_pad(PdExport *self, const char *input, const char *output, const gint64 *pads,
                   const char *mode, float value);

/* qc-paddle-export-layers.c */
gboolean pd_layer_has_stored_parameters(const QcNode *node);

/* qc-paddle-export-markings.c */
typedef struct {
  const char *type, *input_slot, *weights_slot, *output_slot;
} PdLayerForm;

/* The current node's op, with its bias and whatever marks its quantization. NULL for weights that
 * the dialect cannot hold. Matrices are turned to have the inputs first. */
PdOp *pd_export_layer(PdExport *self, const PdLayerForm *form);
/* The current node rounds its input. */
void pd_export_rounding(PdExport *self, float step);
