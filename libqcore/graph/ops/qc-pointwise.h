/* Broadcasting and type conversion for pointwise operators, which then only need a dense loop. */
#pragma once

#include "graph/ops/qc-math.h"
#include "graph/ops/qc-ops.h"

typedef void (*QcLoop)(const QcNode *node, gconstpointer const *in, gpointer out, gint64 count);

/* A pointwise operator's details. Without `doubles`, float64 is computed in float32. */
typedef struct {
  QcLoop floats, doubles, integers; /* the last over gint64, for every integer type and bool */
} QcLoops;

/* Defines a QcLoop. `expression` sees the inputs' elements as a, b and c; `setup` runs first. */
#define QC_LOOP_WITH(name, Type, arity, setup, expression)                                   \
  static QC_MULTIVERSION(                                                                    \
      void, name, (const QcNode *node, gconstpointer const *in, gpointer out, gint64 count), \
      (node, in, out, count))                                                                \
  {                                                                                          \
    const Type *as = in[0], *bs = in[MIN(1, (arity)-1)], *cs = in[(arity)-1];                \
    setup;                                                                                   \
    for (gint64 i = 0; i < count; i++) {                                                     \
      G_GNUC_UNUSED Type a = as[i], b = bs[i], c = cs[i];                                    \
      ((Type *)out)[i] = (expression);                                                       \
    }                                                                                        \
  }
#define QC_LOOP(name, Type, arity, expression) QC_LOOP_WITH(name, Type, arity, , expression)

/* Defines the QcLoops `name` for every type. */
#define QC_LOOPS(name, arity, real_expression, integer_expression) \
  QC_LOOP(name##_floats, float, arity, real_expression)            \
  QC_LOOP(name##_doubles, double, arity, real_expression)          \
  QC_LOOP(name##_integers, gint64, arity, integer_expression)      \
  static const QcLoops name = {name##_floats, name##_doubles, name##_integers}

/* The fields that all pointwise entries share. */
#define QC_POINTWISE_AS(op_name, op_kind, infer_function, run_function)                   \
  .name = (op_name), .kind = (op_kind), .infer = (infer_function), .run = (run_function), \
  .any_rank = TRUE, .link = qc_link_broadcast
#define QC_POINTWISE(op_name, arity, loops)                                        \
  QC_POINTWISE_AS(op_name, QC_OP_POINTWISE, qc_pointwise_infer, qc_pointwise_run), \
      QC_INPUTS(arity, arity), .details = (loops)

/* Sets the output's shape, whatever the types. */
gboolean qc_pointwise_infer_shape(QcNode *node, GError **error);
/* For inputs and an output of one type. */
gboolean qc_pointwise_infer(QcNode *node, GError **error);
gboolean qc_pointwise_run(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                          GError **error);

/* Runs `loops` over up to three arrays that broadcast to the output. */
void qc_pointwise_apply(const QcLoops *loops, const QcNode *node, const QcArray *inputs,
                        guint n_inputs, const QcArray *output);

extern const QcLoops *const qc_add_loops;
