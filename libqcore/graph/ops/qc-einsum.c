/* Einsum. The operands are multiplied from left to right, each pair as a stack of matrices. */
#include "graph/ops/qc-ops.h"

/* Labels are numbered as they are met. The axes under "..." take the first numbers. */
#define MAX_LABELS (2 * QC_MAX_RANK)
#define MAX_OPERANDS 8

typedef guint LabelSet;

typedef struct {
  int rank, labels[MAX_LABELS];
} Term;

typedef struct {
  Term inputs[MAX_OPERANDS], output;
  int n_labels, n_hidden;
  char letters[MAX_LABELS + 1];
  gint64 sizes[MAX_LABELS];
} Equation;

/* The strides are by label, and 0 for a label that the operand lacks. */
typedef struct {
  const float *data;
  gint64 strides[MAX_LABELS];
} Operand;

static int
count_letters(const char *text)
{
  int count = 0;

  for (; *text; text++)
    count += g_ascii_isalpha(*text);
  return count;
}

static gboolean
parse_term(Equation *equation, const char *text, int n_hidden, Term *term)
{
  if (count_letters(text) + n_hidden > QC_MAX_RANK)
    return FALSE;
  for (term->rank = 0; *text; text++) {
    if (g_str_has_prefix(text, "...")) {
      for (; n_hidden > 0; n_hidden--)
        term->labels[term->rank++] = equation->n_hidden - n_hidden;
      text += 2;
    } else if (g_ascii_isalpha(*text)) {
      if (!strchr(equation->letters, *text) && equation->n_labels == MAX_LABELS)
        return FALSE;
      if (!strchr(equation->letters, *text))
        equation->letters[equation->n_labels++] = *text;
      term->labels[term->rank++] = strchr(equation->letters, *text) - equation->letters;
    } else if (*text != ' ') {
      return FALSE;
    }
  }
  return TRUE;
}

/* Without an arrow, the output has the letters that occur once, in the order of their codes. */
static char *
imply_output(const char *inputs)
{
  GString *text = g_string_new("...");

  for (int letter = 'A'; letter <= 'z'; letter++)
    if (g_ascii_isalpha(letter) && strchr(inputs, letter) &&
        strchr(inputs, letter) == strrchr(inputs, letter))
      g_string_append_c(text, (char)letter);
  return g_string_free(text, FALSE);
}

static LabelSet
labels_of(const Term *term)
{
  LabelSet set = 0;

  for (int axis = 0; axis < term->rank; axis++)
    set |= 1u << term->labels[axis];
  return set;
}

static gboolean
parse_equation(const QcNode *node, Equation *equation)
{
  g_auto(GStrv) halves = g_strsplit(qc_node_get_string(node, "equation", ""), "->", 2);
  g_auto(GStrv) terms =
      g_strsplit(halves[0] && *halves[0] ? halves[0] : " ", ",", MAX_OPERANDS + 1);

  *equation = (Equation){0};
  if (!halves[0] || g_strv_length(terms) != node->n_inputs || node->n_inputs > MAX_OPERANDS)
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    equation->n_hidden =
        MAX(equation->n_hidden, node->inputs[i]->shape.rank - count_letters(terms[i]));
  equation->n_labels = equation->n_hidden;
  memset(equation->letters, '.', equation->n_hidden);
  for (guint i = 0; i < node->n_inputs; i++) {
    int rank = node->inputs[i]->shape.rank, n_hidden = rank - count_letters(terms[i]);
    if (n_hidden < 0 || !parse_term(equation, terms[i], n_hidden, &equation->inputs[i]) ||
        equation->inputs[i].rank != rank)
      return FALSE;
  }

  int n_labels = equation->n_labels;
  g_autofree char *output = halves[1] ? g_strdup(halves[1]) : imply_output(halves[0]);
  return parse_term(equation, output, equation->n_hidden, &equation->output) &&
         equation->n_labels == n_labels &&
         __builtin_popcount(labels_of(&equation->output)) == equation->output.rank;
}

static gboolean
read_equation(const QcNode *node, Equation *equation, GError **error)
{
  if (!parse_equation(node, equation))
    return qc_invalid(error, "equation '%s' does not fit its inputs, or is too long",
                      qc_node_get_string(node, "equation", ""));
  qc_fill(equation->sizes, &(gint64){1}, sizeof(gint64), MAX_LABELS);
  for (guint i = 0; i < node->n_inputs; i++) {
    for (int axis = 0; axis < equation->inputs[i].rank; axis++) {
      gint64 *size = &equation->sizes[equation->inputs[i].labels[axis]];
      QcShape both = {1, {*size}};
      if (!qc_shape_broadcast(&both, &(QcShape){1, {node->inputs[i]->shape.dims[axis]}}))
        return qc_fail_shapes(node, 0, i, error);
      *size = both.dims[0];
    }
  }
  return TRUE;
}

static gboolean
infer_einsum(QcNode *node, GError **error)
{
  QcShape *shape = &node->outputs[0]->shape;
  Equation equation;

  for (guint i = 0; i < node->n_inputs; i++)
    if (!qc_dtype_is_float(node->inputs[i]->dtype))
      return qc_unsupported(error, "input '%s' is not of a float type", node->inputs[i]->name);
  if (!read_equation(node, &equation, error))
    return FALSE;
  shape->rank = equation.output.rank;
  for (int axis = 0; axis < shape->rank; axis++)
    shape->dims[axis] = equation.sizes[equation.output.labels[axis]];
  return TRUE;
}

/* A label that occurs twice takes the diagonal. */
static Operand
describe_operand(const Term *term, const QcShape *shape, const float *data)
{
  Operand operand = {.data = data};
  gint64 strides[QC_MAX_RANK] = {0};

  qc_shape_strides(shape, shape->rank, strides);
  for (int axis = 0; axis < term->rank; axis++)
    operand.strides[term->labels[axis]] += strides[axis];
  return operand;
}

/* The labels of three sets, in turn. `sizes` receives the product of each set's sizes. */
static Term
order_labels(const Equation *equation, const LabelSet sets[3], QcShape *sizes)
{
  Term order = {0};

  *sizes = (QcShape){3, {1, 1, 1}};
  for (int i = 0; i < 3; i++) {
    for (int label = 0; label < equation->n_labels; label++) {
      if (sets[i] & 1u << label) {
        order.labels[order.rank++] = label;
        sizes->dims[i] = qc_shape_count(&(QcShape){2, {sizes->dims[i], equation->sizes[label]}});
      }
    }
  }
  return order;
}

/* Copies the operand into a dense array with the labels of `order`. */
static void
gather(const Equation *equation, const Operand *operand, const Term *order, const QcArray *to)
{
  QcWalk walk = {0};

  for (int axis = 0; axis < order->rank; axis++) {
    int label = order->labels[axis];
    qc_walk_add(&walk, (QcWalkAxis){equation->sizes[label], {operand->strides[label]}});
  }
  qc_walk_gather(&walk, to, operand->data);
}

static QcTensor *
gather_stack(const Equation *equation, const Operand *operand, const LabelSet sets[3],
             GError **error)
{
  QcShape sizes;
  Term order = order_labels(equation, sets, &sizes);
  QcTensor *stack = qc_tensor_alloc(QC_DTYPE_FLOAT32, &sizes, error);

  if (stack) {
    QcArray array = qc_tensor_array(stack);
    gather(equation, operand, &order, &array);
  }
  return stack;
}

/* Multiplies `left` by `right`, and sums over their labels that are not `needed`. `left` then
 * describes the product, which the returned tensor holds. */
static QcTensor *
contract(const Equation *equation, Operand *left, LabelSet left_labels, const Operand *right,
         LabelSet right_labels, LabelSet needed, GError **error)
{
  LabelSet shared = left_labels & right_labels & needed,
           summed = (left_labels | right_labels) & ~needed;
  LabelSet rows = left_labels & needed & ~shared, columns = right_labels & needed & ~shared;
  QcShape sizes;
  Term order = order_labels(equation, (LabelSet[]){shared, rows, columns}, &sizes);
  g_autoptr(QcTensor) a = gather_stack(equation, left, (LabelSet[]){shared, rows, summed}, error);
  g_autoptr(QcTensor) b =
      a ? gather_stack(equation, right, (LabelSet[]){shared, summed, columns}, error) : NULL;
  QcTensor *product = b ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &sizes, error) : NULL;

  if (!product)
    return NULL;

  float *y = qc_tensor_array(product).data;
  const float *as = qc_tensor_array(a).data, *bs = qc_tensor_array(b).data;
  gint64 height = sizes.dims[1], width = sizes.dims[2], depth = qc_tensor_shape(a)->dims[2];
  for (gint64 i = 0; height > 0 && width > 0 && i < sizes.dims[0]; i++)
    qc_multiply_matrices(y + i * height * width, as + i * height * depth, bs + i * depth * width,
                         FALSE, height, depth, width);

  *left = (Operand){.data = y};
  for (gint64 axis = order.rank - 1, stride = 1; axis >= 0 && y; axis--) {
    left->strides[order.labels[axis]] = stride;
    stride *= equation->sizes[order.labels[axis]];
  }
  return product;
}

static gboolean
multiply_all(const QcNode *node, const QcArray *inputs, const QcArray *output, GError **error)
{
  static const float one = 1;
  g_autoptr(QcTensor) held = NULL;
  Equation equation;

  if (!read_equation(node, &equation, error))
    return FALSE;

  Operand product = describe_operand(&equation.inputs[0], &inputs->shape, inputs->data);
  LabelSet labels = labels_of(&equation.inputs[0]);
  /* A lone operand is multiplied by 1, for its sums. */
  for (guint i = 1; i < MAX(node->n_inputs, 2); i++) {
    const Term *term = &equation.inputs[i];
    Operand next = i < node->n_inputs ? describe_operand(term, &inputs[i].shape, inputs[i].data)
                                      : (Operand){.data = &one};
    LabelSet needed = labels_of(&equation.output);

    for (guint later = i + 1; later < node->n_inputs; later++)
      needed |= labels_of(&equation.inputs[later]);
    g_autoptr(QcTensor) previous = g_steal_pointer(&held);
    held = contract(&equation, &product, labels, &next, labels_of(term), needed, error);
    if (!held)
      return FALSE;
    labels = (labels | labels_of(term)) & needed;
  }
  gather(&equation, &product, &equation.output, output);
  return TRUE;
}

static gboolean
run_einsum(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  return qc_run_in_float32(multiply_all, node, inputs, outputs, error);
}

static QcAxisLink
link_einsum(const QcNode *node, guint input, int axis)
{
  Equation equation;

  if (!parse_equation(node, &equation))
    return QC_NO_LINK;
  for (int place = 0; place < equation.output.rank; place++)
    if (equation.output.labels[place] == equation.inputs[input].labels[axis])
      return (QcAxisLink){place, FALSE};
  return QC_NO_LINK;
}

const QcOp qc_einsum_ops[] = {
    {"Einsum", QC_OP_GENERIC, infer_einsum, run_einsum, QC_INPUTS(1, QC_VARIADIC),
     .link = link_einsum},
    {0},
};
