/* Seeded single steps, and short chains of them. */
#include "suite.h"

#include <math.h>
#include <string.h>

#define MAX_PORTS 16

typedef struct {
  const char *name;
  CaseMaker *make;
  gboolean takes_floats;
  gboolean sums_floats; /* in an order of its own */
} Family;

/* The fastest kernels need aligned images, which few random cases have. */
static void
remake_aligned(QcPlan *plan, CaseMaker *make, int alignment)
{
  while (TRUE) {
    make(plan, QC_DTYPE_UINT8);

    const QcStep *step = (const QcStep *)plan->steps->data;
    const QcView *y = step->outputs, *last_input = &step->inputs[step->n_inputs - 1];
    gint64 sizes =
        y->offset | y->strides[2] | y->shape.dims[3] | last_input->offset | last_input->strides[2];
    if (y->shape.dims[3] > 0 && sizes % alignment == 0)
      return;
    g_array_set_size(plan->steps, 0);
    g_array_set_size(plan->buffers, 0);
  }
}

static void
make_aligned_conv(QcPlan *plan, QcDType dtype)
{
  remake_aligned(plan, make_conv, 8);
}

static void
make_aligned_depthwise(QcPlan *plan, QcDType dtype)
{
  remake_aligned(plan, make_depthwise, 4);
}

static void
make_aligned_attention(QcPlan *plan, QcDType dtype)
{
  make_attention(plan, dtype);

  /* The views shrink to fit, so that they stay inside their buffers. */
  QcStep *step = (QcStep *)plan->steps->data;
  QcView *views[] = {&step->inputs[0], &step->inputs[1], &step->inputs[2], step->outputs};
  for (gsize i = 0; i < G_N_ELEMENTS(views); i++) {
    gint64 *dims = views[i]->shape.dims;
    dims[3] = dims[3] < 16 ? dims[3] : dims[3] / 16 * 16;
    *views[i] = (QcView){views[i]->buffer,
                         views[i]->dtype,
                         0,
                         views[i]->shape,
                         {dims[1] * dims[2] * dims[3], dims[3], dims[1] * dims[3], 1}};
  }
}

static const Family families[] = {
    {"conv", make_conv, TRUE, TRUE},
    {"depthwise", make_depthwise, TRUE, TRUE},
    {"aligned-conv", make_aligned_conv, FALSE, FALSE},
    {"aligned-depthwise", make_aligned_depthwise, FALSE, FALSE},
    {"chain", make_chain, FALSE, FALSE},
    {"max-pool", make_max_pool, TRUE, FALSE},
    {"average-pool", make_average_pool, TRUE, FALSE},
    {"resize", make_resize, TRUE, FALSE},
    {"add", make_add, TRUE, FALSE},
    {"mul", make_mul, TRUE, FALSE},
    {"table", make_table, FALSE, FALSE},
    {"convert", make_convert, TRUE, FALSE},
    {"copy", make_copy, TRUE, FALSE},
    {"norm", make_norm, TRUE, FALSE},
    {"attention", make_attention, TRUE, TRUE},
    {"aligned-attention", make_aligned_attention, TRUE, TRUE},
};

static const Family float_families[] = {
    {"swish", make_swish, TRUE, FALSE},
    {"quantize-rows", make_quantize_rows, TRUE, FALSE},
};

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

/* Sums are left out: with infinities, their order matters. */
static gboolean
takes_nan(const QcStep *step)
{
  return step->inputs[0].dtype == QC_DTYPE_FLOAT32 &&
         (qc_step_get_form(step) == QC_VIEWS_ELEMENTWISE || step->kind == QC_STEP_MAX_POOL ||
          step->kind == QC_STEP_QUANTIZE_ROWS);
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
      for (gsize j = 0; takes_nan(step) && j < buffer->size / sizeof(float); j += 29)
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

  /* Processors differ in the sign and payload that they give a NaN. */
  float *floats = outputs[buffer->port];
  const QcStep *last = &g_array_index(plan->steps, QcStep, plan->steps->len - 1);
  for (gsize i = 0; last->outputs->dtype == QC_DTYPE_FLOAT32 && i < buffer->size / sizeof(float);
       i++)
    floats[i] = isnan(floats[i]) ? NAN : floats[i];
  return g_bytes_new_take(outputs[buffer->port], buffer->size);
}

static void
assert_on_device(const QcPlan *plan)
{
  g_autofree guint8 *on_host = qc_backend_list_host_steps(tested, plan);

  if (QC_BACKEND_GET_CLASS(tested)->is_gpu)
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
  g_autoptr(GHashTable) kernels = g_hash_table_new(g_str_hash, g_str_equal);

  for (guint seed = 1; seed <= count_cases() && !g_test_failed(); seed++)
    if (!case_conforms(family, dtype, seed, kernels))
      g_test_fail_printf("the result of seed %u differs from the CPU's", seed);

  g_autofree gpointer *names = g_hash_table_get_keys_as_array(kernels, NULL);
  g_autofree char *list = g_strjoinv(" ", (char **)names);
  g_test_message("kernels: %s", list);
}

static void
test_quantized(gconstpointer family)
{
  check_family(family, QC_DTYPE_UINT8);
}

static void
test_floats(gconstpointer family)
{
  check_family(family, QC_DTYPE_FLOAT32);
}

/* More blocks than one axis of a Vulkan grid may have. */
static void
make_long_copy(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_COPY, 1, 1);
  QcShape shape = {3, {4099, 4099, 1}};
  QcBuffer buffers[] = {{.kind = QC_BUFFER_INPUT, .size = 2 * shape.dims[0]},
                        {.kind = QC_BUFFER_OUTPUT, .size = qc_shape_count(&shape), .port = 1}};

  g_array_append_vals(plan->buffers, buffers, 2);
  step->inputs[0] = (QcView){0, dtype, 0, shape, {1, 1, 1}};
  step->outputs[0] = (QcView){1, dtype, 0, shape, {shape.dims[1], 1, 1}};
}

static void
test_long_grid(void)
{
  const Family family = {"long", make_long_copy, FALSE, FALSE};
  g_autoptr(GHashTable) kernels = g_hash_table_new(g_str_hash, g_str_equal);

  g_assert_true(case_conforms(&family, QC_DTYPE_UINT8, 1, kernels));
}

void
add_step_tests(void)
{
  for (const Family *family = families; family < families + G_N_ELEMENTS(families); family++) {
    g_autofree char *quantized = g_strconcat("/steps/", family->name, NULL);
    g_autofree char *floats = g_strconcat(quantized, "-f32", NULL);
    g_test_add_data_func(quantized, family, test_quantized);
    if (family->takes_floats)
      g_test_add_data_func(floats, family, test_floats);
  }
  for (gsize i = 0; i < G_N_ELEMENTS(float_families); i++) {
    g_autofree char *path = g_strconcat("/steps/", float_families[i].name, NULL);
    g_test_add_data_func(path, &float_families[i], test_floats);
  }
  g_test_add_func("/long-grid", test_long_grid);
}
