/* Comparisons, logic and Where. Loops give 0 or 1 in their inputs' type. */
#include "graph/ops/qc-pointwise.h"

#define SIGNS_DETECTED                                                        \
  const gboolean positive = qc_node_get_int(node, "detect_positive", 1) != 0; \
  const gboolean negative = qc_node_get_int(node, "detect_negative", 1) != 0
#define TEST(name, arity, expression) QC_LOOPS(name, arity, expression, expression)

TEST(equal_loops, 2, a == b);
TEST(greater_loops, 2, a > b);
TEST(greater_or_equal_loops, 2, a >= b);
TEST(less_loops, 2, a < b);
TEST(less_or_equal_loops, 2, a <= b);
TEST(where_loops, 3, a != 0 ? b : c);
QC_LOOPS(is_nan_loops, 1, isnan(a) != 0, 0);
QC_LOOP_WITH(is_infinite_floats, float, 1, SIGNS_DETECTED,
             ((a == INFINITY) & positive) | ((a == -INFINITY) & negative))
QC_LOOP_WITH(is_infinite_doubles, double, 1, SIGNS_DETECTED,
             (a == INFINITY && positive) || (a == -INFINITY && negative))
static const QcLoops is_infinite_loops = {.floats = is_infinite_floats,
                                          .doubles = is_infinite_doubles};

#define LOGIC(name, arity, expression)                \
  QC_LOOP(name##_integers, gint64, arity, expression) \
  static const QcLoops name = {.integers = name##_integers}

LOGIC(and_loops, 2, (a) && b);
LOGIC(or_loops, 2, a || b);
LOGIC(xor_loops, 2, !a != !b);
LOGIC(not_loops, 1, !a);
LOGIC(bitwise_and_loops, 2, (a)&b);
LOGIC(bitwise_or_loops, 2, a | b);
LOGIC(bitwise_xor_loops, 2, a ^ b);
LOGIC(bitwise_not_loops, 1, ~a);

/* Shifting by the type's width or more, or by a negative count, leaves only the sign. */
static inline gint64
shift(gint64 value, gint64 count, gboolean left, QcDType dtype)
{
  gboolean negative = value < 0 && dtype != QC_DTYPE_UINT64;

  if (count < 0 || count >= 64)
    return negative && !left ? -1 : 0;
  if (left)
    return (gint64)((guint64)value << count);
  return negative ? value >> count : (gint64)((guint64)value >> count);
}

QC_LOOP_WITH(shift_integers, gint64, 2,
             const gboolean left = g_str_equal(qc_node_get_string(node, "direction", ""), "LEFT"),
             shift(a, b, left, node->outputs[0]->dtype))
static const QcLoops shift_loops = {.integers = shift_integers};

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
    {QC_POINTWISE("BitShift", 2, &shift_loops)},
    {QC_POINTWISE("BitwiseAnd", 2, &bitwise_and_loops)},
    {QC_POINTWISE("BitwiseNot", 1, &bitwise_not_loops)},
    {QC_POINTWISE("BitwiseOr", 2, &bitwise_or_loops)},
    {QC_POINTWISE("BitwiseXor", 2, &bitwise_xor_loops)},
    {PREDICATE("Equal", 2, &equal_loops)},
    {PREDICATE("Greater", 2, &greater_loops)},
    {PREDICATE("GreaterOrEqual", 2, &greater_or_equal_loops)},
    {PREDICATE("IsInf", 1, &is_infinite_loops)},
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
