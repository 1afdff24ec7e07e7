/* Activations in a convolution's epilogue, against their definitions in double precision. */
#include "base/qc-registry.h"
#include "runtime/qc-activation.h"
#include "runtime/qc-backend.h"

#include <math.h>

#define N_CHANNELS 4
#define N_PIXELS 256

typedef struct {
  const char *path;
  double (*f)(double x);
  double tolerance; /* as in qc_activation_fit(); 0 if there must be no fit */
} Function;

/* clang-format off */
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double silu(double x) { return x * sigmoid(x); }
static double gelu(double x) { return x * (1 + erf(x / G_SQRT2)) / 2; }
static double mish(double x) { return x * tanh(log1p(exp(x))); }
static double hard_swish(double x) { return x * CLAMP(x / 6 + 0.5, 0, 1); }
static double leaky_relu(double x) { return x < 0 ? x / 10 : x; }
static double relu6(double x) { return CLAMP(x, 0, 6); }
static double shifted(double x) { return silu(x) + 0.01; }
static double faint(double x) { return tanh(x) / 1000; }
/* clang-format on */

static const Function functions[] = {
    {"/silu", silu, 0.004},
    {"/gelu", gelu, 0.002},
    {"/mish", mish, 0.006},
    {"/hard-swish", hard_swish, 1e-4},
    {"/leaky-relu", leaky_relu, 1e-4},
    {"/refuses/sigmoid", sigmoid, 0},
    {"/refuses/relu6", relu6, 0},
    {"/refuses/shifted", shifted, 0},
    {"/refuses/faint", faint, 0},
    {"/refuses/nan", sqrt, 0},
};

static gboolean
apply(float *values, gsize count, gpointer function)
{
  for (gsize i = 0; i < count; i++)
    values[i] = ((const Function *)function)->f(values[i]);
  return TRUE;
}

static QcView
add_image(QcPlan *plan, QcBufferKind kind, gint64 channels)
{
  gint64 size = N_PIXELS * channels;

  g_array_append_vals(plan->buffers, &(QcBuffer){.kind = kind, .size = size}, 1);
  return (QcView){.buffer = plan->buffers->len - 1,
                  .dtype = QC_DTYPE_UINT8,
                  .shape = {4, {1, 1, N_PIXELS, channels}},
                  .strides = {size, size, channels, 1}};
}

/* Channel c sees x from -ranges[c] to ranges[c], and has a gain to suit. */
static void
test_function(gconstpointer data)
{
  static const float ranges[N_CHANNELS] = {0.03F, 1, 5, 400},
                     offsets[N_CHANNELS] = {128, 99.5F, 40, 30};
  const Function *function = data;
  QcActivation activation;

  g_assert_cmpint(qc_activation_fit(&activation, apply, (gpointer)data), ==,
                  function->tolerance > 0);
  if (function->tolerance == 0)
    return;

  g_autoptr(QcPlan) plan = qc_plan_new(NULL);
  QcStep *step = qc_plan_add_step(plan, QC_STEP_CONV, 1, 1);
  float gains[N_CHANNELS];
  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, 1);
  step->outputs[0] = add_image(plan, QC_BUFFER_OUTPUT, N_CHANNELS);
  step->conv = (QcConvStep){
      .window = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}},
      .groups = 1,
      .weights = qc_tensor_alloc(QC_DTYPE_INT8, &(QcShape){4, {N_CHANNELS, 1, 1, 1}}, NULL),
      .bias = qc_tensor_alloc(QC_DTYPE_INT32, &(QcShape){1, {N_CHANNELS}}, NULL),
      .input_zero_point = 128,
      .multipliers = g_new(float, N_CHANNELS),
  };
  memset(qc_tensor_array(step->conv.weights).data, 1, N_CHANNELS);
  for (int c = 0; c < N_CHANNELS; c++) {
    step->conv.multipliers[c] = ranges[c] / 128;
    gains[c] = 120 / ranges[c];
  }
  const float too_high[N_CHANNELS] = {1, 1, 1, 2 * activation.max_gain};
  g_assert_false(qc_conv_step_set_activation(&step->conv, &activation, too_high, offsets, 0, 255));
  gains[0] = MIN(activation.max_gain, 4000);
  g_assert_true(qc_conv_step_set_activation(&step->conv, &activation, gains, offsets, 0, 255));

  g_autoptr(QcBackend) cpu = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, "cpu", NULL);
  g_autoptr(QcExecutor) executor = QC_BACKEND_GET_CLASS(cpu)->prepare(cpu, plan, 1, NULL);
  guint8 input[N_PIXELS], output[N_PIXELS][N_CHANNELS];
  for (int i = 0; i < N_PIXELS; i++)
    input[i] = i;
  g_assert_true(
      executor->run(executor, (gconstpointer[]){input}, (gpointer[]){output}, NULL, NULL, NULL));
  for (int i = 0; i < N_PIXELS; i++)
    for (int c = 0; c < N_CHANNELS; c++) {
      double x = (i - 128) * (double)ranges[c] / 128;
      /* Rounding the output, then x, f(x) and the offset to 16 bits, and the gain. */
      double allowed = 0.5 + 1.5 * step->conv.gate_channels[c].gain / 32768 + 0.06 +
                       gains[c] * function->tolerance * MIN(fabs(x), 1);
      g_assert_cmpfloat_with_epsilon(output[i][c], function->f(x) * gains[c] + offsets[c], allowed);
    }
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS(functions); i++)
    g_test_add_data_func(functions[i].path, &functions[i], test_function);
  return g_test_run();
}
