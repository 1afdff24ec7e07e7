/* What the engine asks of a backend, with a small one that leaves the arithmetic to the CPU's. */
#include "base/qc-error.h"
#include "base/qc-registry.h"
#include "graph/qc-builder.h"
#include "graph/qc-passes.h"
#include "runtime/qc-engine.h"
#include "runtime/qc-verify.h"

#define N_NODES 5
#define LENGTH 100

static const QcShape shape = {2, {1, LENGTH}};

#define TEST_TYPE_BACKEND (test_backend_get_type())
G_DECLARE_FINAL_TYPE(TestBackend, test_backend, TEST, BACKEND, QcBackend)

struct _TestBackend {
  QcBackend parent;
  gboolean groups, refuses_add;
};

G_DEFINE_FINAL_TYPE(TestBackend, test_backend, QC_TYPE_BACKEND)

static char *
open_device(QcBackend *backend, GError **error)
{
  return g_strdup("test");
}

static QcExecutor *
prepare(QcBackend *backend, QcPlan *plan, guint threads, GError **error)
{
  g_autoptr(QcBackend) cpu = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, "cpu", NULL);

  return QC_BACKEND_GET_CLASS(cpu)->prepare(cpu, plan, threads, error);
}

static gboolean
supports_step(QcBackend *backend, const QcStep *step)
{
  return step->kind != QC_STEP_ADD || !TEST_BACKEND(backend)->refuses_add;
}

static void
group_steps(QcBackend *backend, QcPlan *plan)
{
  if (TEST_BACKEND(backend)->groups)
    qc_plan_group_steps(plan, 1, 2);
}

static void
test_backend_class_init(TestBackendClass *klass)
{
  QC_BACKEND_CLASS(klass)->open = open_device;
  QC_BACKEND_CLASS(klass)->prepare = prepare;
  QC_BACKEND_CLASS(klass)->supports_step = supports_step;
  QC_BACKEND_CLASS(klass)->group_steps = group_steps;
}

static void
test_backend_init(TestBackend *self)
{
}

/* Each node adds the graph's input once more. */
static QcEngine *
open_engine(gboolean groups, gboolean refuses_add)
{
  g_autoptr(TestBackend) backend = g_object_new(TEST_TYPE_BACKEND, NULL);
  g_autoptr(QcGraph) graph = qc_graph_new("sums", QC_WORKING_OPSET);
  QcValue *x = qc_graph_add_value(graph, "x"), *sum = x;

  x->dtype = QC_DTYPE_FLOAT32;
  x->shape = shape;
  for (int i = 0; i < N_NODES; i++)
    sum = qc_graph_derive_node(graph, "Add", "x", "sum", sum, x)->outputs[0];
  g_ptr_array_add(graph->inputs, x);
  g_ptr_array_add(graph->outputs, sum);
  g_assert_true(qc_graph_tidy(graph, NULL) && qc_graph_optimize(graph, NULL));
  backend->groups = groups;
  backend->refuses_add = refuses_add;
  return qc_engine_open(graph, QC_BACKEND(backend), 1, NULL, NULL);
}

static GPtrArray *
run(QcEngine *engine, GCancellable *cancellable, GError **error)
{
  const float input[LENGTH] = {[LENGTH - 1] = 2};
  g_autoptr(QcTensor) x = qc_tensor_from(QC_DTYPE_FLOAT32, &shape, input);

  return qc_engine_run(engine, &x, 1, cancellable, error);
}

static QcView *
output_of(const QcPlan *plan, guint step)
{
  return g_array_index(plan->steps, QcStep, step).outputs;
}

static QcBuffer *
buffer_of(const QcPlan *plan, guint step)
{
  return &g_array_index(plan->buffers, QcBuffer, output_of(plan, step)->buffer);
}

static void
test_a_groups_buffers_share_no_bytes(void)
{
  for (gboolean groups = FALSE; groups <= TRUE; groups++) {
    g_autoptr(QcEngine) engine = open_engine(groups, FALSE);
    g_autoptr(GPtrArray) outputs = run(engine, NULL, NULL);
    g_autoptr(QcRunner) runner = qc_engine_borrow(engine, &shape, NULL);
    const float *y = qc_tensor_array(outputs->pdata[0]).data;
    gsize group_input = buffer_of(runner->plan, 0)->arena_offset;
    gsize group_output = buffer_of(runner->plan, 2)->arena_offset;

    g_assert_cmpfloat(y[LENGTH - 1], ==, 2 * (N_NODES + 1));
    g_assert_cmpint(group_input != group_output, ==, groups);
    g_assert_true(qc_plan_verify(runner->plan, NULL));
  }
}

static void
test_an_unsupported_step_is_refused(void)
{
  g_autoptr(QcEngine) engine = open_engine(FALSE, TRUE);
  g_autoptr(GError) error = NULL;

  g_assert_null(run(engine, NULL, &error));
  g_assert_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED);
  g_assert_nonnull(strstr(error->message, "x_sum"));
}

static void
test_a_run_can_be_cancelled(void)
{
  g_autoptr(QcEngine) engine = open_engine(FALSE, FALSE);
  g_autoptr(GCancellable) cancellable = g_cancellable_new();
  g_autoptr(GError) error = NULL;

  g_cancellable_cancel(cancellable);
  g_assert_null(run(engine, cancellable, &error));
  g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
}

static void
assert_faulty(const QcPlan *plan, const char *problem)
{
  g_autoptr(GError) error = NULL;

  g_assert_false(qc_plan_verify(plan, &error));
  g_assert_nonnull(strstr(error->message, problem));
}

/* Each fault is found ahead of the ones that were made before it. */
static void
test_the_verifier_finds_faults(void)
{
  g_autoptr(QcEngine) engine = open_engine(FALSE, FALSE);
  g_autoptr(QcRunner) runner = qc_engine_borrow(engine, &shape, NULL);
  QcPlan *plan = runner->plan;

  qc_plan_group_steps(plan, 1, 2);
  assert_faulty(plan, "shares bytes");
  buffer_of(plan, 0)->arena_offset++;
  assert_faulty(plan, "misaligned");
  output_of(plan, 3)->buffer = output_of(plan, 0)->buffer;
  assert_faulty(plan, "no step has written");
  output_of(plan, 2)->buffer = output_of(plan, 1)->buffer;
  assert_faulty(plan, "shares elements");
  output_of(plan, 1)->shape.dims[0]--;
  assert_faulty(plan, "form");
  output_of(plan, 0)->offset++;
  assert_faulty(plan, "leaves its buffer");
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/groups", test_a_groups_buffers_share_no_bytes);
  g_test_add_func("/support", test_an_unsupported_step_is_refused);
  g_test_add_func("/cancel", test_a_run_can_be_cancelled);
  g_test_add_func("/verify", test_the_verifier_finds_faults);
  return g_test_run();
}
