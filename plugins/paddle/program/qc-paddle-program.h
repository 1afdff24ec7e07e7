/* A Paddle program in memory: what both the protobuf files and Paddle-Lite's .nb files hold. */
#pragma once

#include "base/qc-error.h"
#include "graph/qc-builder.h"

/* These two are numbered as in the files. */
typedef enum {
  PD_KIND_TENSOR = 7,
  PD_KIND_FEED = 9,
  PD_KIND_FETCH = 10,
} PdKind;

typedef enum {
  PD_INT = 0,
  PD_FLOAT = 1,
  PD_STRING = 2,
  PD_INTS = 3,
  PD_FLOATS = 4,
  PD_BOOL = 6,
} PdAttributeType;

typedef struct {
  char *name;
  PdKind kind;
  QcDType dtype;
  QcShape shape;
  gboolean persistable;
  QcTensor *tensor; /* of a parameter */
} PdVariable;

typedef struct {
  PdAttributeType type;
  gsize count;
  gpointer data; /* gint64, float or char */
} PdAttribute;

/* The trees are keyed by name, and Paddle-Lite needs them in that order. */
typedef struct {
  char *type;
  GTree *inputs, *outputs; /* GPtrArray of variables' names */
  GTree *attributes;       /* PdAttribute */
} PdOp;

typedef struct {
  GTree *variables; /* PdVariable by name, which is also the order of stored parameters */
  GPtrArray *ops;
  gboolean is_pir; /* read from a .json file of Paddle 3 */
} PdProgram;

/* Which of Paddle-Lite's kernels runs an op. */
#define PD_KERNEL_ATTRIBUTE "__@kernel_type_attr@__"
/* How the name of a kernel ends. */
#define PD_FLOAT_ON_ARM "def/4/1/1"
/* After the name of weights that are stored as integers, this names the attribute with their
 * scales.
 */
#define PD_WEIGHT_ONLY_SUFFIX "_quant_scale"

#define PD_TREE_FOREACH(entry, tree) \
  for (GTreeNode * (entry) = g_tree_node_first(tree); (entry); (entry) = g_tree_node_next(entry))

PdProgram *pd_program_new(void);
void pd_program_free(PdProgram *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PdProgram, pd_program_free)

/* Gives the variable of that name, which is added if there is none. */
PdVariable *pd_program_declare(PdProgram *self, const char *name);
/* A float tensor that is named `stem` and `suffix`, and a number if that is taken. */
PdVariable *pd_program_add_variable(PdProgram *self, const char *stem, const char *suffix);
/* `name` may be NULL. */
PdVariable *pd_program_find(const PdProgram *self, const char *name);
/* The variables whose values are stored, in the order of the files. */
GPtrArray *pd_program_list_parameters(const PdProgram *self);
/* For each variable's name, a GPtrArray of the ops that read it. */
GHashTable *pd_program_map_readers(const PdProgram *self);
PdOp *pd_program_add_op(PdProgram *self, const char *type);

PdOp *pd_op_new(const char *type);
void pd_slot_add(GTree *slots, const char *slot, const char *variable);
void pd_slot_set(GTree *slots, const char *slot, const char *variable);
/* NULL past the last. */
const char *pd_slot_get(GTree *slots, const char *slot, guint index);

gboolean pd_op_is(const PdOp *op, const char *type);
gboolean pd_op_has(const PdOp *op, const char *name);
/* Also reads a boolean. */
gint64 pd_op_get_int(const PdOp *op, const char *name, gint64 fallback);
float pd_op_get_float(const PdOp *op, const char *name, float fallback);
const char *pd_op_get_string(const PdOp *op, const char *name, const char *fallback);
/* One number counts as a list. `count` is 0 where there is none. */
const gint64 *pd_op_get_ints(const PdOp *op, const char *name, gsize *count);
const float *pd_op_get_floats(const PdOp *op, const char *name, gsize *count);

/* `data` has `count` of gint64 or float, as the type says. It may be unaligned. */
void pd_op_set(PdOp *op, const char *name, PdAttributeType type, gconstpointer data, gsize count);
void pd_op_set_int(PdOp *op, const char *name, gint64 value);
void pd_op_set_bool(PdOp *op, const char *name, gboolean value);
void pd_op_set_float(PdOp *op, const char *name, float value);
void pd_op_set_string(PdOp *op, const char *name, const char *value);
void pd_op_set_int32s(PdOp *op, const char *name, gconstpointer values, gsize count);
#define pd_op_set_pair(op, name, a, b) pd_op_set(op, name, PD_INTS, (const gint64[]){a, b}, 2)
/* The files' lists of integers are 32 bits wide. */
gint32 *pd_attribute_narrow(const PdAttribute *attribute);

QcDType pd_dtype_from_code(gint64 code);
int pd_dtype_to_code(QcDType dtype);
/* Too many axes give an unknown rank. `dims` are gint64, and may be unaligned. */
QcShape pd_shape_from_dims(gconstpointer dims, gsize rank);
/* The number of bytes, or -1 unless the type is known and all sizes are given and sane. */
gint64 pd_tensor_size(QcDType dtype, const QcShape *shape);
