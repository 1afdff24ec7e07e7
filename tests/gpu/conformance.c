/* Holds any backend to the CPU's results: single steps over odd shapes, then whole models.
 *
 *     conformance BACKEND [MODEL...] [GLib's test options, such as -p /steps]
 *
 * QC_TEST_CASES sets how many seeded steps there are of each kind. */
#include "../cpu/cases.h"
#include "base/qc-registry.h"
#include "model/qc-session.h"
#include "runtime/qc-backend.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_CASES 100
#define FLOAT_TOLERANCE 1e-4
#define MAX_PORTS 16

typedef struct {
  const char *name;
  CaseMaker *make;
  gboolean takes_floats;
  gboolean sums_floats; /* in an order of its own */
} Family;

static const Family families[] = {
    {"conv", make_conv, TRUE, TRUE},
    {"depthwise", make_depthwise, TRUE, TRUE},
    {"chain", make_chain, FALSE, FALSE},
    {"max-pool", make_max_pool, TRUE, FALSE},
    {"average-pool", make_average_pool, TRUE, FALSE},
    {"resize", make_resize, TRUE, FALSE},
    {"add", make_add, TRUE, FALSE},
    {"mul", make_mul, TRUE, FALSE},
    {"table", make_table, FALSE, FALSE},
    {"convert", make_convert, TRUE, FALSE},
    {"copy", make_copy, TRUE, FALSE},
};

static const char *backend_name;
static QcBackend *cpu, *tested;

/* Single steps */

/* Executors deliver whole buffers. So that a write between the output's elements shows, a first
 * step fills its buffer from one more input. */
static void
add_background(QcPlan *plan)
{
  guint output = plan->buffers->len - 1;
  QcBuffer background = {.kind = QC_BUFFER_INPUT,
                         .size = g_array_index(plan->buffers, QcBuffer, output).size,
                         .port = output + 1};
  QcView bytes = {output, QC_DTYPE_UINT8, 0, {1, {background.size}}, {1}};
  QcStep *step = qc_plan_add_step(plan, QC_STEP_COPY, 1, 1), fill = *step;

  g_array_append_val(plan->buffers, background);
  fill.inputs[0] = fill.outputs[0] = bytes;
  fill.inputs[0].buffer = background.port;
  memmove((QcStep *)plan->steps->data + 1, plan->steps->data, (plan->steps->len - 1) * sizeof fill);
  g_array_index(plan->steps, QcStep, 0) = fill;
}

static GPtrArray *
make_inputs(const QcPlan *plan)
{
  GPtrArray *inputs = g_ptr_array_new_with_free_func(g_free);

  g_ptr_array_set_size(inputs, MAX_PORTS);
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    for (const QcView *view = step->inputs; view < step->inputs + step->n_inputs; view++) {
      const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, view->buffer);
      if (buffer->kind != QC_BUFFER_INPUT)
        continue;
      float *data = inputs->pdata[buffer->port] = g_malloc(buffer->size);
      if (i == 0)
        memset(data, 0x3c, buffer->size);
      else
        random_fill(data, buffer->size, view->dtype);
      for (gsize j = 0; step->kind == QC_STEP_QUANTIZE && j < buffer->size / sizeof(float); j += 29)
        data[j] = (float[]){NAN, INFINITY, -INFINITY, -NAN, -0.0F}[j % 5];
    }
  }
  return inputs;
}

static GBytes *
run(QcExecutor *executor, const QcPlan *plan, const GPtrArray *inputs)
{
  const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, plan->buffers->len - 2);
  g_autoptr(GError) error = NULL;
  gpointer outputs[MAX_PORTS] = {NULL};

  outputs[buffer->port] = g_malloc0(buffer->size);
  executor->run(executor, (const gconstpointer *)inputs->pdata, outputs, NULL, NULL, &error);
  g_assert_no_error(error);
  return g_bytes_new_take(outputs[buffer->port], buffer->size);
}

static gboolean
are_close(GBytes *expected, GBytes *actual)
{
  gsize count = g_bytes_get_size(expected) / sizeof(float);
  const float *a = g_bytes_get_data(expected, NULL), *b = g_bytes_get_data(actual, NULL);
  float largest = 0;

  for (gsize i = 0; i < count; i++)
    largest = MAX(largest, fabsf(a[i]));
  for (gsize i = 0; i < count; i++)
    if (!(fabsf(a[i] - b[i]) <= FLOAT_TOLERANCE * MAX(largest, 1)))
      return FALSE;
  return TRUE;
}

static QcExecutor *
prepare(QcBackend *backend, QcPlan *plan, guint threads)
{
  g_autoptr(GError) error = NULL;
  QcExecutor *executor = QC_BACKEND_GET_CLASS(backend)->prepare(backend, plan, threads, &error);

  g_assert_no_error(error);
  return executor;
}

static void
assert_on_device(const QcPlan *plan)
{
  g_autofree guint8 *on_host = g_new0(guint8, plan->steps->len);

  if (QC_BACKEND_GET_CLASS(tested)->find_host_steps)
    QC_BACKEND_GET_CLASS(tested)->find_host_steps(plan, on_host);
  g_assert_null(memchr(on_host, TRUE, plan->steps->len));
}

static gboolean
case_conforms(const Family *family, QcDType dtype, guint seed, GHashTable *kernels)
{
  g_autoptr(QcPlan) plan = qc_plan_new(NULL);

  random_seed(seed);
  family->make(plan, dtype);
  add_background(plan);
  assert_on_device(plan);

  g_autoptr(GPtrArray) inputs = make_inputs(plan);
  g_autoptr(QcExecutor) reference = prepare(cpu, plan, 1);
  g_autoptr(QcExecutor) original = prepare(tested, plan, 2);
  g_autoptr(QcExecutor) clone = seed % 8 == 0 ? original->clone(original, NULL) : NULL;
  g_autoptr(GBytes) expected = run(reference, plan, inputs);
  g_autoptr(GBytes) actual = run(seed % 8 == 0 ? clone : original, plan, inputs);

  g_hash_table_add(kernels, (gpointer)original->get_kernel_name(original, 1));
  return family->sums_floats && dtype == QC_DTYPE_FLOAT32 ? are_close(expected, actual)
                                                          : g_bytes_equal(expected, actual);
}

static void
check_family(const Family *family, QcDType dtype)
{
  const char *setting = g_getenv("QC_TEST_CASES");
  guint n_cases = setting ? strtoul(setting, NULL, 10) : DEFAULT_CASES;
  g_autoptr(GHashTable) kernels = g_hash_table_new(g_str_hash, g_str_equal);

  for (guint seed = 1; seed <= n_cases && !g_test_failed(); seed++)
    if (!case_conforms(family, dtype, seed, kernels))
      g_test_fail_printf("the result of seed %u differs from the CPU's", seed);

  g_autofree gpointer *names = g_hash_table_get_keys_as_array(kernels, NULL);
  g_autofree char *list = g_strjoinv(" ", (char **)names);
  g_test_message("kernels: %s", list);
}

static void
test_codes(gconstpointer family)
{
  check_family(family, QC_DTYPE_UINT8);
}

static void
test_floats(gconstpointer family)
{
  check_family(family, QC_DTYPE_FLOAT32);
}

/* Whole models */

/* Noise, with 1 for each size that is free. */
static QcTensor *
make_sample(const QcTensorInfo *info)
{
  QcDType dtype = qc_tensor_info_get_dtype(info);
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(info, &rank);
  QcShape shape = {.rank = rank};

  for (gsize axis = 0; axis < rank; axis++)
    shape.dims[axis] = MAX(dims[axis], 1);

  QcTensor *tensor = qc_tensor_alloc(dtype, &shape, NULL);
  gpointer data = qc_tensor_array(tensor).data;
  for (gint64 i = 0; i < qc_shape_count(&shape); i++) {
    if (dtype == QC_DTYPE_FLOAT32)
      ((float *)data)[i] = (float)random_between(-1000, 1000) / 1000;
    else if (qc_dtype_size(dtype) == 1)
      ((guint8 *)data)[i] = random_between(0, 255);
  }
  return tensor;
}

static GPtrArray *
run_model(QcModel *model, const char *backend, GPtrArray *inputs)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(QcSession) session = qc_session_new(model, backend, 0, &error);
  GPtrArray *outputs =
      session ? qc_session_run(session, (QcTensor **)inputs->pdata, inputs->len, &error) : NULL;

  g_assert_no_error(error);
  return outputs;
}

static void
test_model(gconstpointer path)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(QcModel) model = qc_model_load(path, &error);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  g_assert_no_error(error);
  random_seed(1);
  for (guint port = 0; port < qc_model_get_n_inputs(model); port++)
    g_ptr_array_add(inputs, make_sample(qc_model_get_input(model, port)));

  g_autoptr(GPtrArray) expected = run_model(model, "cpu", inputs);
  g_autoptr(GPtrArray) actual = run_model(model, backend_name, inputs);
  for (guint port = 0; port < expected->len; port++) {
    GBytes *a = qc_tensor_get_bytes(expected->pdata[port]);
    GBytes *b = qc_tensor_get_bytes(actual->pdata[port]);
    if (!(qc_model_is_quantized(model) ? g_bytes_equal(a, b) : are_close(a, b)))
      g_test_fail_printf("output %u differs from the CPU's", port);
  }
}

static QcBackend *
open_backend(const char *name)
{
  g_autoptr(GError) error = NULL;
  QcBackend *backend = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, name, &error);
  g_autofree char *device = backend ? QC_BACKEND_GET_CLASS(backend)->open(backend, &error) : NULL;

  if (!device) {
    g_printerr("%s\n", error->message);
    exit(EXIT_FAILURE);
  }
  g_print("# %s\n", device);
  return backend;
}

static void
add_test(const char *group, const char *name, const char *suffix, gconstpointer data,
         GTestDataFunc function)
{
  g_autofree char *path = g_strconcat(group, name, suffix, NULL);

  g_test_add_data_func(path, data, function);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  if (argc < 2) {
    g_printerr("Usage: %s BACKEND [MODEL...]\n", argv[0]);
    return 2;
  }
  backend_name = argv[1];
  cpu = open_backend("cpu");
  tested = open_backend(backend_name);

  for (const Family *family = families; family < families + G_N_ELEMENTS(families); family++) {
    add_test("/steps/", family->name, "", family, test_codes);
    if (family->takes_floats)
      add_test("/steps/", family->name, "-f32", family, test_floats);
  }
  for (int i = 2; i < argc; i++) {
    g_autofree char *name = g_path_get_basename(argv[i]);
    add_test("/models/", name, "", argv[i], test_model);
  }
  /* So that one run on scarce hardware shows every kind of step that fails. */
  g_test_set_nonfatal_assertions();

  int status = g_test_run();
  g_object_unref(tested);
  g_object_unref(cpu);
  return status;
}
