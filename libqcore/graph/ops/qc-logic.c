/* Comparisons, logic and Where. Loops give 0 or 1 in their inputs' type. */
#include "graph/ops/qc-pointwise.h"

#define TEST(name, arity, expression) QC_LOOPS(name, arity, expression, expression)

TEST(equal_loops, 2, a == b);
TEST(greater_loops, 2, a > b);
TEST(greater_or_equal_loops, 2, a >= b);
TEST(less_loops, 2, a < b);
TEST(less_or_equal_loops, 2, a <= b);
TEST(where_loops, 3, a != 0 ? b : c);
QC_LOOPS(is_nan_loops, 1, isnan(a) != 0, 0);

#define LOGIC(name, arity, expression)                \
  QC_LOOP(name##_integers, gint64, arity, expression) \
  static const QcLoops name = {.integers = name##_integers}

LOGIC(and_loops, 2, (a) && b);
LOGIC(or_loops, 2, a || b);
LOGIC(xor_loops, 2, !a != !b);
LOGIC(not_loops, 1, !a);

static gboolean
infer_where(QcNode *node, GError **error)
{
  node->outputs[0]->dtype = node->inputs[1]->dtype;
  return qc_check_dtype(node, 0, QC_DTYPE_BOOL, error) &&
         qc_check_dtype(node, 2, node->inputs[1]->dtype, error) &&
         qc_pointwise_infer_shape(node, error);
}

#define PREDICATE(name, arity, loops) QC_POINTWISE(name, arity, loops), .dtype = QC_DTYPE_BOOL

const QcOp qc_logic_ops[] = {
    {PREDICATE("And", 2, &and_loops)},
    {PREDICATE("Equal", 2, &equal_loops)},
    {PREDICATE("Greater", 2, &greater_loops)},
    {PREDICATE("GreaterOrEqual", 2, &greater_or_equal_loops)},
    {PREDICATE("IsNaN", 1, &is_nan_loops)},
    {PREDICATE("Less", 2, &less_loops)},
    {PREDICATE("LessOrEqual", 2, &less_or_equal_loops)},
    {PREDICATE("Not", 1, &not_loops)},
    {PREDICATE("Or", 2, &or_loops)},
    {QC_POINTWISE_AS("Where", QC_OP_POINTWISE, infer_where, qc_pointwise_run), QC_INPUTS(3, 3),
     .details = &where_loops},
    {PREDICATE("Xor", 2, &xor_loops)},
    {0},
};
