/* Which convolutions Winograd's method runs exactly, and where it pays. Costs are in vector
 * instructions for one image, so that neither the batch nor the threads change a float result. */
#include "cpu/drivers/qc-winograd.h"

/* Beyond this, a few tiles' scratch memory would be in no cache. */
#define MAX_CHANNELS 4096
/* The estimates are rough, and transformed weights take more memory. */
#define LEAST_GAIN 1.1

/* The same on every machine, so that float results depend only on the instruction set. */
#define FLOAT_STREAMING_RATE 2
/* A direct convolution with one vector of outputs loads an input for every product. */
#define NARROW_PENALTY 1.2

/* What the transforms of one tile cost, for a vector of inputs and for one of outputs. */
typedef struct {
  int tile;
  double input_cost, output_cost;
} Transforms;

static const Transforms transforms[] = {{2, 60, 40}, {4, 250, 200}};

static gboolean
has_plain_3x3_filter(const QcStep *step)
{
  const QcWindow *window = &step->conv.window;

  if (step->kind != QC_STEP_CONV || step->conv.groups != 1 || step->conv.weight_zero_points ||
      step->inputs[0].shape.dims[3] > MAX_CHANNELS)
    return FALSE;
  for (int axis = 0; axis < 2; axis++)
    if (window->kernel[axis] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1)
      return FALSE;
  return TRUE;
}

/* Inputs are from 0 to 255, so a filter's positive weights bound its sum from above, and its
 * negative ones from below. */
static gboolean
sums_survive_shift(const QcStep *step, int tile)
{
  QcArray weights = qc_tensor_array(step->conv.weights);
  const gint64 size = qc_shape_product(&weights.shape, 1, 4);
  const gint32 most = (G_MAXINT32 >> qc_winograd_shift(tile)) / 255;

  if (size * 128 <= most)
    return TRUE;
  for (gint64 channel = 0; channel < weights.shape.dims[0]; channel++) {
    const gint8 *filter = (const gint8 *)weights.data + channel * size;
    gint32 sum = 0, positive = 0;
    for (gint64 i = 0; i < size; i++) {
      sum += filter[i];
      positive += MAX(filter[i], 0);
    }
    if (positive > most || positive - sum > most)
      return FALSE;
  }
  return TRUE;
}

/* Tiles of 4 round floats about ten times as coarsely as a direct sum. That is small beside the
 * largest sum, but may not be beside the largest output, if an upper bound cuts the sums off. */
static gboolean
is_accurate(const QcStep *step, int tile)
{
  const QcConvStep *conv = &step->conv;

  if (qc_cpu_input_type(step) == QC_CPU_UINT8)
    return sums_survive_shift(step, tile);
  return tile == 2 ||
         (isinf(conv->clamp.max) && (step->n_inputs == 1 || isinf(conv->residual.clamp.max)));
}

/* Products of `rows` inputs with weights that may have to come from memory. */
static double
estimate_products(const QcCpuKernels *kernels, const QcConvKernels *format, gint64 rows,
                  gint64 filter_lanes, gint64 outputs)
{
  double vectors = (double)filter_lanes * (double)qc_divide_up(outputs, format->lanes);
  double rate = format->depth == 1 ? FLOAT_STREAMING_RATE : kernels->streaming_rate;
  double streaming = format->lanes * QC_LANE_SIZE / rate;

  return vectors * MAX((double)rows * format->dot_cost, streaming);
}

static double
estimate_direct(const QcCpuKernels *kernels, QcCpuType type, const QcCpuConvImages *images)
{
  const QcConvKernels *format =
      type == QC_CPU_UINT8 && kernels->faster_gemm ? kernels->faster_gemm : kernels->conv[type];
  const QcCpuImage *output = &images->output;

  return (output->channels <= format->lanes ? NARROW_PENALTY : 1) *
         estimate_products(kernels, format, output->height * output->width,
                           3 * qc_divide_up(3 * images->input.channels, format->depth),
                           output->channels);
}

static double
estimate_winograd(const QcCpuKernels *kernels, QcCpuType type, const QcCpuConvImages *images,
                  const Transforms *method)
{
  const QcConvKernels *format = &kernels->winograd[type]->format;
  const QcCpuImage *output = &images->output;
  gint64 tiles =
      qc_divide_up(output->height, method->tile) * qc_divide_up(output->width, method->tile);
  gint64 lanes = qc_divide_up(images->input.channels, format->depth), side = method->tile + 2;
  /* Half a vector of inputs is folded. */
  double input_vectors =
      2 * lanes == format->lanes ? 0.5 : (double)qc_divide_up(lanes, format->lanes);
  double per_tile = method->input_cost * input_vectors +
                    method->output_cost * (double)qc_divide_up(output->channels, format->lanes);

  return (double)tiles * per_tile +
         estimate_products(kernels, format, tiles, side * side * lanes, output->channels);
}

int
qc_winograd_choose_tile(const QcStep *step, const QcCpuKernels *kernels)
{
  if (!has_plain_3x3_filter(step) || !kernels->winograd[qc_cpu_input_type(step)])
    return 0;

  const QcCpuType type = qc_cpu_input_type(step);
  const QcCpuConvImages images = qc_cpu_conv_images(step, NULL);
  const int forced = kernels->forced_winograd_tile;
  double least = forced ? INFINITY : estimate_direct(kernels, type, &images) / LEAST_GAIN;
  int chosen = 0;

  for (guint i = 0; i < G_N_ELEMENTS(transforms); i++) {
    int tile = transforms[i].tile;
    double cost = estimate_winograd(kernels, type, &images, &transforms[i]);
    if (cost < least && (!forced || tile == forced) && images.output.width >= tile &&
        qc_winograd_transforms(kernels->winograd[type], tile)->name && is_accurate(step, tile)) {
      least = cost;
      chosen = tile;
    }
  }
  return chosen;
}
