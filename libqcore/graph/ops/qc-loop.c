/* Loop and Scan. Each runs its body many times, carries some values from one trip to the next, and
 * stacks others. The node's first outputs are the carried values, and the rest are the stacks. */
#include "graph/ops/qc-control.h"

#include "graph/qc-passes.h"

/* In one run of a node, together with the loops inside it. */
#define MAX_TRIPS 100000

/* Loop's first inputs. Its body takes the trip's number and the condition there. */
enum {
  TRIP_COUNT,
  CONDITION,
  N_LOOP_CONTROLS,
};

typedef struct {
  gboolean is_scan;
  guint n_own;         /* inputs of the node, and of its body, that are not captured */
  guint first_carried; /* among those */
  guint n_carried;
  guint first_result; /* the body's output that matches the node's first */
} Ports;

static _Thread_local guint loop_depth, trips_taken;

static Ports
read_ports(const QcNode *node)
{
  guint n_own = qc_node_count_own_inputs(node);

  if (qc_node_is(node, "Scan"))
    return (Ports){.is_scan = TRUE,
                   .n_own = n_own,
                   .n_carried = n_own - qc_node_get_int(node, "num_scan_inputs", 0)};
  return (Ports){.n_own = n_own,
                 .first_carried = N_LOOP_CONTROLS,
                 .n_carried = n_own - N_LOOP_CONTROLS,
                 .first_result = 1};
}

static gboolean
check_ports(const QcNode *node, GError **error)
{
  Ports ports = read_ports(node);
  gint64 n_scanned = qc_node_get_int(node, "num_scan_inputs", 0);

  if (ports.is_scan ? n_scanned < 1 || n_scanned > ports.n_own : ports.n_own < N_LOOP_CONTROLS)
    return qc_invalid(error, "it has too few inputs");
  for (guint i = 0; i < ports.n_own; i++)
    if (!node->inputs[i])
      return qc_invalid(error, "input %u is missing", i + 1);
  return qc_check_subgraph(node, "body", ports.n_own,
                           ports.first_result + MAX(node->n_outputs, ports.n_carried), error);
}

/* An item of one of Scan's lists, which default to zeros. */
static gint64
read_item(const QcNode *node, const char *name, guint index)
{
  gsize count;
  const gint64 *items = qc_node_get_ints(node, name, &count);

  return index < count ? items[index] : 0;
}

/* The shape of stack number `index`, and the axis that counts its `trips`. */
static gboolean
measure_stack(const QcNode *node, guint index, gint64 trips, QcShape *shape, int *axis,
              GError **error)
{
  if (shape->rank == QC_MAX_RANK)
    return qc_unsupported(error, "an output has over %d axes", QC_MAX_RANK);
  if (!qc_resolve_axis(read_item(node, "scan_output_axes", index), shape->rank + 1, axis, error))
    return FALSE;
  qc_shape_insert_axis(shape, *axis, trips);
  return TRUE;
}

/* Scan's input number `index`, without the axis that it is scanned along. */
static gboolean
measure_slice(const QcNode *node, guint index, QcShape *shape, int *axis, gint64 *trips,
              GError **error)
{
  if (!qc_resolve_axis(read_item(node, "scan_input_axes", index), shape->rank, axis, error))
    return FALSE;
  if (!qc_sizes_agree(*trips, shape->dims[*axis]))
    return qc_invalid(error, "its scanned inputs differ in length");
  *trips = MAX(*trips, shape->dims[*axis]);
  qc_shape_remove_axis(shape, *axis);
  return TRUE;
}

/* The trip's number and the condition have the rank that the body declares for them: 0 or 1. */
static QcShape
control_shape(const QcNode *node, guint index)
{
  const QcValue *declared = qc_node_get_graph(node, "body")->inputs->pdata[index];

  return (QcShape){.rank = declared->shape.rank == 1, .dims = {1}};
}

/* A copy of the body, as its first trip sees it. For Scan, also finds the number of trips. */
static QcGraph *
open_body(const QcNode *node, gint64 *trips, GError **error)
{
  g_autoptr(QcGraph) body = qc_node_open_subgraph(node, "body");
  Ports ports = read_ports(node);
  int axis;

  *trips = QC_DYNAMIC;
  for (guint i = 0; i < ports.n_own; i++) {
    QcValue *input = body->inputs->pdata[i];
    gboolean is_scanned = ports.is_scan && i >= ports.n_carried;

    input->dtype = node->inputs[i]->dtype;
    input->shape = i < ports.first_carried ? control_shape(node, i) : node->inputs[i]->shape;
    if (is_scanned && input->shape.rank >= 0 &&
        !measure_slice(node, i - ports.n_carried, &input->shape, &axis, trips, error))
      return NULL;
  }
  return g_steal_pointer(&body);
}

/* Makes dynamic the sizes of carried values that a trip changes. Returns whether there were any. */
static gboolean
loosen_carried(const QcGraph *body, Ports ports)
{
  gboolean changed = FALSE;

  for (guint i = 0; i < ports.n_carried; i++) {
    QcValue *input = body->inputs->pdata[ports.first_carried + i];
    const QcValue *output = body->outputs->pdata[ports.first_result + i];
    QcShape before = input->shape;

    qc_shape_keep_common(&input->shape, &output->shape);
    changed |= !qc_shape_equal(&before, &input->shape);
  }
  return changed;
}

static gboolean
is_true(const QcValue *value)
{
  const QcTensor *elements = qc_value_elements(value);
  gboolean condition;

  return elements && qc_read_condition(elements, &condition, NULL) && condition;
}

/* Known only where the condition starts true, and the inferred body keeps it so. */
static gint64
count_loop_trips(const QcNode *node, const QcGraph *body)
{
  QcInts count;

  if (!is_true(node->inputs[CONDITION]) || !is_true(body->outputs->pdata[0]) ||
      !qc_node_read_ints(node, TRIP_COUNT, &count, NULL) || !count.known || count.count != 1 ||
      count.items[0] > MAX_TRIPS)
    return QC_DYNAMIC;
  return MAX(count.items[0], 0);
}

static gboolean
infer_loop(QcNode *node, GError **error)
{
  Ports ports = read_ports(node);
  gint64 trips;
  g_autoptr(QcGraph) body = check_ports(node, error) ? open_body(node, &trips, error) : NULL;
  int axis;

  if (!body)
    return FALSE;
  if (!ports.is_scan) {
    QcValue *condition = body->inputs->pdata[CONDITION];
    condition->known = qc_tensor_from(QC_DTYPE_BOOL, &condition->shape, &(guint8){1});
  }
  if (!qc_graph_infer_shapes(body, error))
    return FALSE;

  gboolean settled = !loosen_carried(body, ports);
  if (!settled)
    settled = qc_graph_infer_shapes(body, NULL) && !loosen_carried(body, ports);
  if (!ports.is_scan)
    trips = count_loop_trips(node, body);
  for (guint i = 0; i < node->n_outputs; i++) {
    const QcValue *result = i < ports.n_carried ? body->inputs->pdata[ports.first_carried + i]
                                                : body->outputs->pdata[ports.first_result + i];
    QcValue *output = node->outputs[i];
    if (!output)
      continue;
    output->dtype = result->dtype;
    output->shape = settled ? result->shape : qc_shape_dynamic(QC_DYNAMIC);
    if (i >= ports.n_carried && output->shape.rank >= 0 &&
        !measure_stack(node, i - ports.n_carried, trips, &output->shape, &axis, error))
      return FALSE;
  }
  return TRUE;
}

/* An absent count or condition sets no bound. */
static void
fill_loop_controls(QcGraph *graph, QcNode *node)
{
  g_autoptr(QcTensor) most = qc_tensor_from(QC_DTYPE_INT64, &(QcShape){0}, &(gint64){G_MAXINT64});
  g_autoptr(QcTensor) yes = qc_tensor_from(QC_DTYPE_BOOL, &(QcShape){0}, &(guint8){1});

  if (!qc_node_input(node, TRIP_COUNT))
    qc_node_feed(graph, node, TRIP_COUNT, "trips", most);
  if (!qc_node_input(node, CONDITION))
    qc_node_feed(graph, node, CONDITION, "condition", yes);
}

static gboolean
upgrade_loop(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  gint64 trips;

  if (qc_node_is(node, "Loop"))
    fill_loop_controls(graph, node);
  else if (node->opset < 9)
    return qc_unsupported(error, "the Scan of opset 8, which runs over a batch, is not supported");

  g_autoptr(QcGraph) body = check_ports(node, error) ? open_body(node, &trips, error) : NULL;
  if (!body)
    return FALSE;

  /* An upgrade may rely on sizes, and those of carried values hold only for the first trip. */
  Ports ports = read_ports(node);
  for (guint i = 0; i < ports.n_carried; i++) {
    QcValue *input = body->inputs->pdata[ports.first_carried + i];
    input->shape = qc_shape_dynamic(input->shape.rank);
  }
  return qc_node_upgrade_subgraph(node, "body", body, opset, error);
}

/* Copies between place `index` along an axis of `whole`, and all of `part`. */
static void
copy_slice(QcArray whole, int axis, gint64 index, QcArray part, gboolean into_whole)
{
  QcSpan span = qc_shape_span(&whole.shape, axis, axis + 1);

  for (gint64 outer = 0; span.inner > 0 && outer < span.outer; outer++) {
    gpointer in_whole = qc_array_at(&whole, (outer * span.size + index) * span.inner);
    gpointer in_part = qc_array_at(&part, outer * span.inner);
    gsize size = span.inner * qc_dtype_size(whole.dtype);
    memcpy(into_whole ? in_whole : in_part, into_whole ? in_part : in_whole, size);
  }
}

static void
replace(GPtrArray *tensors, guint index, QcTensor *tensor)
{
  g_clear_pointer(&tensors->pdata[index], qc_tensor_unref);
  tensors->pdata[index] = tensor;
}

/* Puts the slices for one trip among the body's inputs. */
static gboolean
slice_scanned(const QcNode *node, QcTensor *const *inputs, gint64 trip, GPtrArray *own,
              gint64 *trips, GError **error)
{
  Ports ports = read_ports(node);

  for (guint i = ports.n_carried; i < ports.n_own; i++) {
    QcArray whole = qc_tensor_array(inputs[i]);
    QcShape shape = whole.shape;
    int axis;

    if (!measure_slice(node, i - ports.n_carried, &shape, &axis, trips, error))
      return FALSE;
    if (trip >= *trips)
      continue;
    replace(own, i, qc_tensor_alloc(whole.dtype, &shape, error));
    if (!own->pdata[i])
      return FALSE;
    gboolean backwards = read_item(node, "scan_input_directions", i - ports.n_carried) != 0;
    copy_slice(whole, axis, backwards ? *trips - 1 - trip : trip, qc_tensor_array(own->pdata[i]),
               FALSE);
  }
  return TRUE;
}

/* Sets the trip's number and the condition among the body's inputs. */
static gboolean
number_trip(const QcNode *node, QcTensor *const *inputs, gint64 trip, GPtrArray *own, gint64 *trips,
            GError **error)
{
  QcArray count = qc_tensor_array(inputs[TRIP_COUNT]);
  QcShape number_shape = control_shape(node, TRIP_COUNT);
  QcShape condition_shape = control_shape(node, CONDITION);
  gboolean goes_on;

  if (count.dtype != QC_DTYPE_INT64 || qc_shape_count(&count.shape) != 1)
    return qc_invalid(error, "its trip count must be one int64");
  if (!qc_read_condition(own->pdata[CONDITION], &goes_on, error))
    return FALSE;
  *trips = goes_on ? *(const gint64 *)count.data : trip;
  replace(own, TRIP_COUNT, qc_tensor_from(QC_DTYPE_INT64, &number_shape, &trip));
  replace(own, CONDITION, qc_tensor_from(QC_DTYPE_BOOL, &condition_shape, &(guint8){1}));
  return TRUE;
}

/* `own` holds the body's inputs. `history` gains the body's outputs of each trip, less the carried
 * ones. */
static gboolean
take_trips(const QcNode *node, QcTensor *const *inputs, GPtrArray *own, GPtrArray *history,
           GError **error)
{
  Ports ports = read_ports(node);
  gint64 trips = QC_DYNAMIC;

  for (gint64 trip = 0;; trip++) {
    gboolean ready = ports.is_scan ? slice_scanned(node, inputs, trip, own, &trips, error)
                                   : number_trip(node, inputs, trip, own, &trips, error);
    if (!ready || trip >= trips)
      return ready;
    if (++trips_taken > MAX_TRIPS)
      return qc_fail(error, QC_ERROR_LIMIT, "it takes over %d trips, the limit", MAX_TRIPS);

    g_autoptr(GPtrArray) results =
        qc_node_run_subgraph(node, "body", (QcTensor **)own->pdata, inputs, error);
    if (!results)
      return FALSE;

    guint first_stacked = ports.first_result + ports.n_carried;
    for (guint i = 0; i < first_stacked; i++)
      replace(own, ports.first_carried - ports.first_result + i, qc_tensor_ref(results->pdata[i]));
    g_ptr_array_remove_range(results, 0, first_stacked);
    g_ptr_array_add(history, g_steal_pointer(&results));
  }
}

static QcTensor *
stack_results(const QcNode *node, const GPtrArray *history, guint index, const QcValue *output,
              GError **error)
{
  /* With no trips, inference is all that tells the other sizes. */
  if (history->len == 0) {
    QcShape shape = output->shape.rank > 0 ? output->shape : (QcShape){1, {0}};
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = MAX(shape.dims[axis], 0);
    return qc_tensor_alloc(output->dtype, &shape, error);
  }

  QcArray first = qc_tensor_array(((const GPtrArray *)history->pdata[0])->pdata[index]);
  gboolean backwards = read_item(node, "scan_output_directions", index) != 0;
  QcShape shape = first.shape;
  int axis;
  if (!measure_stack(node, index, history->len, &shape, &axis, error))
    return NULL;

  g_autoptr(QcTensor) stack = qc_tensor_alloc(first.dtype, &shape, error);
  for (guint trip = 0; stack && trip < history->len; trip++) {
    QcArray part = qc_tensor_array(((const GPtrArray *)history->pdata[trip])->pdata[index]);
    if (part.dtype != first.dtype || !qc_shape_equal(&part.shape, &first.shape)) {
      g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "the parts of '%s' differ in shape",
                  output->name);
      return NULL;
    }
    copy_slice(qc_tensor_array(stack), axis, backwards ? history->len - 1 - trip : trip, part,
               TRUE);
  }
  return g_steal_pointer(&stack);
}

static gboolean
evaluate_loop(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  Ports ports = read_ports(node);
  g_autoptr(GPtrArray) own = qc_tensor_list_new(ports.n_own);
  g_autoptr(GPtrArray) history = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

  for (guint i = 0; i < ports.n_own; i++)
    own->pdata[i] = qc_tensor_ref(inputs[i]);
  if (loop_depth++ == 0)
    trips_taken = 0;
  gboolean done = take_trips(node, inputs, own, history, error);
  loop_depth--;

  for (guint i = 0; done && i < node->n_outputs; i++) {
    if (!node->outputs[i])
      continue;
    outputs[i] = i < ports.n_carried
                     ? qc_tensor_ref(own->pdata[ports.first_carried + i])
                     : stack_results(node, history, i - ports.n_carried, node->outputs[i], error);
    done = outputs[i] != NULL;
  }
  return done;
}

const QcOp qc_loop_ops[] = {
    {QC_CONTROL_FLOW("Loop", infer_loop, upgrade_loop, evaluate_loop)},
    {QC_CONTROL_FLOW("Scan", infer_loop, upgrade_loop, evaluate_loop)},
    {0},
};
