/* From a graph to a Paddle program, node by node. */
#pragma once

#include "model/qc-model-graph.h"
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
PdProgram *pd_model_export(QcModel *model, PdDialect dialect, GError **error);

/* qc-paddle-lite.c: does to a program of PD_DIALECT_LITE what Paddle-Lite's loader will not. */
gboolean pd_program_lower(PdProgram *self, PdTarget target, GError **error);
/* qc-paddle-lite-fuse.c */
void pd_program_fuse(PdProgram *self);
/* The variable in the slot Output or Out, or NULL. */
const char *pd_op_get_result(const PdOp *op);

/* qc-paddle-prepare.c: a quantized graph in which only a layer's weights and the outputs of
 * Identity nodes have quantization parameters. */
QcGraph *pd_graph_prepare(const QcGraph *qdq, GError **error);

typedef struct {
  const QcGraph *graph;
  PdProgram *program;
  PdDialect dialect;
  GHashTable *names;      /* of each QcValue's variable */
  GHashTable *quantizers; /* from a variable's name and a scale to the op that quantizes it so */
  const QcNode *node;     /* being translated */
  const QcValue *input;   /* what its op reads first: one op may also stand for nodes ahead of it */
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
/* An op from X to Out, for the current node's input and first output. */
PdOp *pd_export_simple(PdExport *self, const char *type);
/* Gives `op` an output that only training reads, but that the loaders insist on. */
PdOp *pd_export_unused(PdExport *self, PdOp *op, const char *slot);

/* qc-paddle-export-shapes.c: `pads` are top, bottom, left and right. */
void pd_export_pad(PdExport *self, const char *input, const char *output, const gint64 *pads,
                   const char *mode, float value);
/* If the node ends a channel shuffle, the Reshape that starts it; otherwise NULL. */
const QcNode *pd_node_find_shuffle(const QcNode *node);

/* qc-paddle-export-layers.c */
gboolean pd_layer_has_stored_parameters(const QcNode *node);

/* qc-paddle-export-markings.c */
typedef struct {
  const char *type, *input_slot, *weights_slot, *output_slot;
} PdLayerForm;

/* The current node's op, with its bias and whatever marks its quantization. NULL for weights that
 * the dialect cannot hold. Matrices are transposed to have the inputs first. */
PdOp *pd_export_layer(PdExport *self, const PdLayerForm *form);
/* The tensor ahead of the nodes that a layer's op does itself: quantizing and flattening. */
const QcValue *pd_layer_find_input(const QcNode *layer);
/* The current node is an Identity that quantizes. */
void pd_export_fake_quantize(PdExport *self, float scale);
