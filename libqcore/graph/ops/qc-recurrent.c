/* LSTM, GRU and RNN, in one or both directions. */
#include "graph/ops/qc-math.h"
#include "graph/ops/qc-ops.h"

enum {
  INPUT,
  WEIGHTS,
  RECURRENCE,
  BIAS,
  LENGTHS,
  FIRST_HIDDEN,
  FIRST_CELL,
  PEEPHOLES,
};

enum {
  FORWARD,
  REVERSE,
  BIDIRECTIONAL,
};

enum {
  SIGMOID,
  TANH,
  RELU,
  LEAKY_RELU,
  HARD_SIGMOID,
};

static const char *const direction_names[] = {"forward", "reverse", "bidirectional", NULL};
static const char *const activation_names[] = {"Sigmoid", "Tanh", "Relu", "LeakyRelu",
                                               "HardSigmoid"};

#define MAX_ACTIVATIONS 3

typedef struct {
  int kind;
  float alpha, beta;
} Activation;

/* One direction's parameters, and the state of one sample. */
typedef struct {
  const QcNode *node;
  gint64 size;                         /* of the hidden state */
  const float *recurrence, *peepholes; /* the last may be NULL */
  const float *recurrence_bias;
  Activation activations[MAX_ACTIVATIONS];
  float clip;
  float *hidden, *cell, *scratch;
} Cell;

typedef struct {
  int n_gates, n_activations;
  int default_activations[MAX_ACTIVATIONS];
  /* `gates` holds the input's share of each gate, with its bias, and may be overwritten. */
  void (*advance)(Cell *cell, float *gates);
} CellKind;

typedef struct {
  gint64 length, batch, features, size, n_directions;
  gboolean batch_first;
} Sizes;

static QC_MULTIVERSION_512(activate, (const Cell *cell, int which, float *x, gint64 count),
                           (cell, which, x, count))
{
  Activation f = cell->activations[which];

  for (gint64 i = 0; isfinite(cell->clip) && i < count; i++)
    x[i] = qc_clamp(x[i], -cell->clip, cell->clip);
  for (gint64 i = 0; f.kind == SIGMOID && i < count; i++)
    x[i] = qc_sigmoid(x[i]);
  for (gint64 i = 0; f.kind == TANH && i < count; i++)
    x[i] = qc_tanh(x[i]);
  for (gint64 i = 0; (f.kind == RELU || f.kind == LEAKY_RELU) && i < count; i++)
    x[i] = qc_select(x[i] < 0, f.alpha * x[i], x[i]);
  for (gint64 i = 0; f.kind == HARD_SIGMOID && i < count; i++)
    x[i] = qc_clamp(f.alpha * x[i] + f.beta, 0, 1);
}

/* Adds to `to` the recurrent share of some gates, for this state. */
static QC_MULTIVERSION_512(add_recurrence,
                           (const Cell *cell, float *to, int first_gate, int n_gates,
                            const float *state),
                           (cell, to, first_gate, n_gates, state))
{
  gint64 size = cell->size, first_row = first_gate * size;

  for (gint64 row = 0; row < n_gates * size; row++) {
    const float *weights = cell->recurrence + (first_row + row) * size;
    float sum;
    QC_SUM(sum, size, weights[i] * state[i]);
    to[row] += sum + cell->recurrence_bias[first_row + row];
  }
}

static void
advance_rnn(Cell *cell, float *gates)
{
  add_recurrence(cell, gates, 0, 1, cell->hidden);
  activate(cell, 0, gates, cell->size);
  memcpy(cell->hidden, gates, cell->size * sizeof(float));
}

static void
advance_gru(Cell *cell, float *gates)
{
  gint64 size = cell->size;
  float *update = gates, *reset = gates + size, *candidate = gates + 2 * size;

  add_recurrence(cell, gates, 0, 2, cell->hidden);
  activate(cell, 0, gates, 2 * size);
  if (qc_node_get_int(cell->node, "linear_before_reset", 0)) {
    memset(cell->scratch, 0, size * sizeof(float));
    add_recurrence(cell, cell->scratch, 2, 1, cell->hidden);
    for (gint64 i = 0; i < size; i++)
      candidate[i] += reset[i] * cell->scratch[i];
  } else {
    for (gint64 i = 0; i < size; i++)
      cell->scratch[i] = reset[i] * cell->hidden[i];
    add_recurrence(cell, candidate, 2, 1, cell->scratch);
  }
  activate(cell, 1, candidate, size);
  for (gint64 i = 0; i < size; i++)
    cell->hidden[i] = (1 - update[i]) * candidate[i] + update[i] * cell->hidden[i];
}

/* Gate number `index` of an LSTM's first three, which may look at the cell. */
static float *
open_gate(const Cell *cell, float *gates, int index)
{
  float *gate = gates + index * cell->size;

  for (gint64 i = 0; cell->peepholes && i < cell->size; i++)
    gate[i] += cell->peepholes[index * cell->size + i] * cell->cell[i];
  activate(cell, 0, gate, cell->size);
  return gate;
}

/* ONNX orders the gates as input, output, forget and candidate. */
static void
advance_lstm(Cell *cell, float *gates)
{
  gint64 size = cell->size;
  gboolean coupled = qc_node_get_int(cell->node, "input_forget", 0) != 0;

  add_recurrence(cell, gates, 0, 4, cell->hidden);

  const float *input = open_gate(cell, gates, 0), *forget = open_gate(cell, gates, 2);
  float *candidate = gates + 3 * size;
  activate(cell, 1, candidate, size);
  for (gint64 i = 0; i < size; i++)
    cell->cell[i] = (coupled ? 1 - input[i] : forget[i]) * cell->cell[i] + input[i] * candidate[i];

  const float *output = open_gate(cell, gates, 1);
  Cell unclipped = *cell;
  unclipped.clip = INFINITY;
  memcpy(cell->hidden, cell->cell, size * sizeof(float));
  activate(&unclipped, 2, cell->hidden, size);
  for (gint64 i = 0; i < size; i++)
    cell->hidden[i] *= output[i];
}

static float
take_parameter(const QcNode *node, const char *name, gsize *taken, float fallback)
{
  const QcAttribute *list = qc_node_get_attribute(node, name, QC_ATTRIBUTE_FLOATS);

  return list && *taken < list->count ? ((const float *)list->data)[(*taken)++] : fallback;
}

/* Those of the first direction, then of the second. Each takes the parameters that it has. */
static gboolean
read_activations(const QcNode *node, Activation activations[2 * MAX_ACTIVATIONS], GError **error)
{
  const CellKind *kind = node->op->details;
  const QcAttribute *listed = qc_node_get_attribute(node, "activations", QC_ATTRIBUTE_STRINGS);
  char **names = listed ? listed->data : NULL;
  gsize n_alphas = 0, n_betas = 0;

  for (int i = 0; i < 2 * kind->n_activations; i++) {
    Activation *f = &activations[i];
    *f = (Activation){.kind = kind->default_activations[i % kind->n_activations]};
    if (!names || !*names)
      continue;
    for (f->kind = 0; g_ascii_strcasecmp(*names, activation_names[f->kind]) != 0; f->kind++)
      if (f->kind == HARD_SIGMOID)
        return qc_unsupported(error, "activation '%s' is not supported", *names);
    names++;
    if (f->kind == LEAKY_RELU || f->kind == HARD_SIGMOID)
      f->alpha =
          take_parameter(node, "activation_alpha", &n_alphas, f->kind == LEAKY_RELU ? 0.01f : 0.2f);
    if (f->kind == HARD_SIGMOID)
      f->beta = take_parameter(node, "activation_beta", &n_betas, 0.5f);
  }
  return TRUE;
}

static Sizes
read_sizes(const QcNode *node, const QcShape *input, const QcShape *recurrence)
{
  gboolean batch_first = qc_node_get_int(node, "layout", 0) != 0;
  const char *direction = qc_node_get_string(node, "direction", "");

  return (Sizes){
      .length = input->dims[batch_first ? 1 : 0],
      .batch = input->dims[batch_first ? 0 : 1],
      .features = input->dims[2],
      .size = recurrence->dims[2],
      .n_directions = g_str_equal(direction, direction_names[BIDIRECTIONAL]) ? 2 : 1,
      .batch_first = batch_first,
  };
}

static gboolean
check_input(const QcNode *node, guint index, QcShape expected, GError **error)
{
  const QcValue *value = qc_node_input(node, index);

  for (int axis = 0; value && value->shape.rank >= 0 && axis < expected.rank; axis++)
    if (value->shape.rank != expected.rank ||
        !qc_sizes_agree(value->shape.dims[axis], expected.dims[axis]))
      return qc_fail_shapes(node, index == RECURRENCE ? INPUT : RECURRENCE, index, error);
  return qc_check_dtype(node, index, index == LENGTHS ? QC_DTYPE_INT32 : QC_DTYPE_FLOAT32, error);
}

static gboolean
infer_recurrent(QcNode *node, GError **error)
{
  const CellKind *kind = node->op->details;
  QcShape input = node->inputs[INPUT]->shape, recurrence = node->inputs[RECURRENCE]->shape;
  Activation activations[2 * MAX_ACTIVATIONS];
  int direction;

  if (!qc_check_rank(node, INPUT, 3, 3, error) || !qc_check_rank(node, RECURRENCE, 3, 3, error) ||
      !qc_node_read_choice(node, "direction", direction_names, &direction, error) ||
      !read_activations(node, activations, error))
    return FALSE;
  input = input.rank < 0 ? qc_shape_dynamic(3) : input;
  recurrence = recurrence.rank < 0 ? qc_shape_dynamic(3) : recurrence;

  Sizes n = read_sizes(node, &input, &recurrence);
  gint64 rows = kind->n_gates * n.size;
  QcShape state = n.batch_first ? (QcShape){3, {n.batch, n.n_directions, n.size}}
                                : (QcShape){3, {n.n_directions, n.batch, n.size}};
  const QcShape expected[] = {
      [INPUT] = input,
      [WEIGHTS] = {3, {n.n_directions, rows, n.features}},
      [RECURRENCE] = {3, {n.n_directions, rows, n.size}},
      [BIAS] = {2, {n.n_directions, 2 * rows}},
      [LENGTHS] = {1, {n.batch}},
      [FIRST_HIDDEN] = state,
      [FIRST_CELL] = state,
      [PEEPHOLES] = {2, {n.n_directions, 3 * n.size}},
  };
  for (guint i = 0; i < node->n_inputs; i++)
    if (!check_input(node, i, expected[i], error))
      return FALSE;
  node->outputs[0]->shape = n.batch_first
                                ? (QcShape){4, {n.batch, n.length, n.n_directions, n.size}}
                                : (QcShape){4, {n.length, n.n_directions, n.batch, n.size}};
  for (guint i = 1; i < node->n_outputs; i++)
    if (node->outputs[i])
      node->outputs[i]->shape = state;
  return TRUE;
}

/* Runs one sample in one direction. `gates` holds the input's shares, in the input's order. */
static gboolean
run_sequence(Cell *cell, const QcArray *inputs, const QcArray *outputs, float *gates,
             gint64 direction, gint64 sample, GError **error)
{
  const QcNode *node = cell->node;
  const CellKind *kind = node->op->details;
  Sizes n = read_sizes(node, &inputs[INPUT].shape, &inputs[RECURRENCE].shape);
  gint64 length =
      qc_node_input(node, LENGTHS) ? ((const gint32 *)inputs[LENGTHS].data)[sample] : n.length;
  gint64 state =
      n.size * (n.batch_first ? sample * n.n_directions + direction : direction * n.batch + sample);
  gboolean backwards = direction == 1 || g_str_equal(qc_node_get_string(node, "direction", ""),
                                                     direction_names[REVERSE]);
  float *states[] = {cell->hidden, cell->cell};
  gsize bytes = n.size * sizeof(float);

  if (length < 0 || length > n.length)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "a sequence cannot have length %" G_GINT64_FORMAT,
                   length);
  for (guint i = 0; i < G_N_ELEMENTS(states); i++) {
    memset(states[i], 0, bytes);
    if (qc_node_input(node, FIRST_HIDDEN + i) && length > 0)
      memcpy(states[i], qc_array_at(&inputs[FIRST_HIDDEN + i], state), bytes);
  }
  for (gint64 done = 0; done < length; done++) {
    gint64 time = backwards ? length - 1 - done : done;
    gint64 from = n.batch_first ? sample * n.length + time : time * n.batch + sample;
    gint64 to = n.batch_first ? from * n.n_directions + direction
                              : (time * n.n_directions + direction) * n.batch + sample;
    kind->advance(cell, gates + from * kind->n_gates * n.size);
    memcpy(qc_array_at(outputs, to * n.size), cell->hidden, bytes);
  }
  for (guint i = 0; i < G_N_ELEMENTS(states); i++)
    if (qc_node_output(node, 1 + i))
      memcpy(qc_array_at(&outputs[1 + i], state), states[i], bytes);
  return TRUE;
}

static gboolean
run_recurrent(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const CellKind *kind = node->op->details;
  Sizes n = read_sizes(node, &inputs[INPUT].shape, &inputs[RECURRENCE].shape);
  gint64 rows = kind->n_gates * n.size, count = n.length * n.batch;
  g_autoptr(QcTensor) shares =
      qc_tensor_alloc(QC_DTYPE_FLOAT32, &(QcShape){2, {count, rows}}, error);
  /* The three states of a cell, and then zeros for a bias that is left out. */
  g_autofree float *room = shares ? qc_scratch_new(float, 3 * n.size + 2 * rows, error) : NULL;
  Activation activations[2 * MAX_ACTIVATIONS];

  if (!room || !read_activations(node, activations, error))
    return FALSE;
  qc_fill(outputs->data, &(float){0}, sizeof(float), qc_shape_count(&outputs->shape));
  for (gint64 direction = 0; direction < n.n_directions; direction++) {
    const float *bias = qc_node_input(node, BIAS) ? qc_array_at(&inputs[BIAS], direction * 2 * rows)
                                                  : room + 3 * n.size;
    float *gates = qc_tensor_array(shares).data;
    Cell cell = {
        .node = node,
        .size = n.size,
        .recurrence = qc_array_at(&inputs[RECURRENCE], direction * rows * n.size),
        .recurrence_bias = bias + rows,
        .clip = qc_node_get_float(node, "clip", INFINITY),
        .hidden = room,
        .cell = room + n.size,
        .scratch = room + 2 * n.size,
    };

    if (qc_node_input(node, PEEPHOLES))
      cell.peepholes = qc_array_at(&inputs[PEEPHOLES], direction * 3 * n.size);
    memcpy(cell.activations, activations + direction * kind->n_activations,
           kind->n_activations * sizeof *activations);
    qc_multiply_matrices(gates, inputs[INPUT].data,
                         qc_array_at(&inputs[WEIGHTS], direction * rows * n.features), TRUE, count,
                         n.features, rows);
    for (gint64 i = 0; i < count; i++)
      for (gint64 row = 0; row < rows; row++)
        gates[i * rows + row] += bias[row];
    for (gint64 sample = 0; sample < n.batch; sample++)
      if (!run_sequence(&cell, inputs, outputs, gates, direction, sample, error))
        return FALSE;
  }
  return TRUE;
}

/* No axis is followed, since the outputs have the batch on different axes. Only time is mixed. */
static QcAxisLink
link_recurrent(const QcNode *node, guint input, int axis)
{
  int time_axis = qc_node_get_int(node, "layout", 0) != 0;

  return (QcAxisLink){-1, input == INPUT && axis == time_axis};
}

static const CellKind gru = {3, 2, {SIGMOID, TANH}, advance_gru};
static const CellKind lstm = {4, 3, {SIGMOID, TANH, TANH}, advance_lstm};
static const CellKind rnn = {1, 1, {TANH}, advance_rnn};

#define RECURRENT(name, kind, n_states, n_inputs)                              \
  name, QC_OP_GENERIC, infer_recurrent, run_recurrent, QC_INPUTS(3, n_inputs), \
      .extra_outputs = (n_states), .any_rank = TRUE, .link = link_recurrent, .details = (kind)

const QcOp qc_recurrent_ops[] = {
    {RECURRENT("GRU", &gru, 1, 6)},
    {RECURRENT("LSTM", &lstm, 2, 8)},
    {RECURRENT("RNN", &rnn, 1, 6)},
    {0},
};
