/* Packs weights for kernels/qc-convolution.h.
 *
 * Dot products and tensor cores take signed bytes, so the matrix product multiplies x - 128, and
 * the bias makes up for the difference between 128 and the input's zero point. */
#include "qc-gpu-launch.h"

#include <string.h>

#define CHUNK_BYTES (4 * QC_GPU_CHUNK * QC_GPU_TILE)

typedef struct {
  QcGpuProgram *program;
  QcGpuParameters *p;
  const QcConvStep *conv;
  gboolean floats;
  gint64 n_channels, depth, n_taps;
  gint64 group_channels, group_slots; /* per-channel values are padded to `group_slots` */
} Packer;

static Packer
start_packing(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step)
{
  const QcConvStep *conv = &step->conv;
  const QcShape *shape = qc_tensor_shape(conv->weights);
  QcGpuParameters *p = &launch->parameters;

  p->a_zero_point = conv->input_zero_point;
  p->bounds = qc_gpu_bounds_for(conv->saturation, conv->clamp);
  qc_gpu_launch_set_add(launch, &conv->residual);
  return (Packer){.program = program,
                  .p = p,
                  .conv = conv,
                  .floats = step->inputs[0].dtype == QC_DTYPE_FLOAT32,
                  .n_channels = shape->dims[0],
                  .depth = shape->dims[1],
                  .n_taps = shape->dims[2] * shape->dims[3]};
}

static gint64
slot_of(const Packer *self, gint64 channel)
{
  return channel / self->group_channels * self->group_slots + channel % self->group_channels;
}

static guint32 *
reserve_slots(const Packer *self, int *address, GError **error)
{
  gint64 n_slots = self->n_channels / self->group_channels * self->group_slots;

  return qc_gpu_program_reserve(self->program, 4 * n_slots, address, error);
}

/* Takes a value of 32 bits for each channel. */
static guint32 *
add_slots(const Packer *self, gconstpointer values, int *address, GError **error)
{
  guint32 *slots = reserve_slots(self, address, error);

  for (gint64 c = 0; slots && c < self->n_channels; c++)
    memcpy(&slots[slot_of(self, c)], (const guint8 *)values + 4 * c, 4);
  return slots;
}

/* A word for each segment, with its rise in the high half; and an ivec4 for each channel. */
static gboolean
add_gate(const Packer *self, GError **error)
{
  const QcConvStep *conv = self->conv;
  gint64 n_slots = self->n_channels / self->group_channels * self->group_slots;
  guint8 *slots = qc_gpu_program_reserve(self->program, QC_GPU_VECTOR * n_slots,
                                         &self->p->gate_channels, error);
  guint32 segments[QC_GATE_SIZE];

  if (!slots)
    return FALSE;
  for (gint64 c = 0; c < self->n_channels; c++)
    memcpy(slots + QC_GPU_VECTOR * slot_of(self, c), &conv->gate_channels[c],
           sizeof(QcGateChannel));
  for (int i = 0; i < QC_GATE_SIZE; i++)
    segments[i] = conv->gate->starts[i] | (guint32)conv->gate->rises[i] << 16;
  return qc_gpu_program_add(self->program, segments, sizeof segments, &self->p->gate, error);
}

/* Returns the packed bias. */
static guint32 *
add_epilogue(const Packer *self, GError **error)
{
  const QcConvStep *conv = self->conv;
  QcGpuParameters *p = self->p;

  if (!self->floats && !add_slots(self, conv->multipliers, &p->multipliers, error))
    return NULL;
  if (conv->table && !qc_gpu_program_add(self->program, conv->table, 256, &p->table, error))
    return NULL;
  if (conv->gate && !add_gate(self, error))
    return NULL;
  return add_slots(self, qc_tensor_array(conv->bias).data, &p->bias, error);
}

static int
weight_zero_point(const Packer *self, gint64 channel)
{
  return self->conv->weight_zero_points ? self->conv->weight_zero_points[channel] : 0;
}

/* A word for each tap and channel: the float, or the weight less its zero point. */
gboolean
qc_gpu_translate_depthwise(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                           GError **error)
{
  gboolean floats = step->inputs[0].dtype == QC_DTYPE_FLOAT32;

  qc_gpu_launch_init_images(launch, floats ? QC_GPU_DEPTHWISE_F32 : QC_GPU_DEPTHWISE,
                            floats ? "depthwise-f32" : "depthwise", program, step,
                            &step->conv.window);

  Packer packer = start_packing(launch, program, step);
  packer.group_channels = packer.n_channels;
  packer.group_slots = qc_gpu_divide_up(packer.n_channels, 4) * 4;

  const gint8 *weights = qc_tensor_array(step->conv.weights).data;
  gint32 *packed = qc_gpu_program_reserve(program, 4 * packer.n_taps * packer.group_slots,
                                          &packer.p->weights, error);
  for (gint64 i = 0; packed && i < packer.n_channels * packer.n_taps; i++) {
    gint32 *word = &packed[i % packer.n_taps * packer.group_slots + i / packer.n_taps];
    if (floats)
      memcpy(word, weights + 4 * i, 4);
    else
      *word = weights[i] - weight_zero_point(&packer, i / packer.n_taps);
  }
  return packed && add_epilogue(&packer, error);
}

static gint64
words_per_tap(const Packer *self)
{
  return qc_gpu_divide_up(self->p->group_bytes, 4);
}

static gboolean
add_taps(const Packer *self, GError **error)
{
  QcGpuParameters *p = self->p;
  struct Tap {
    gint32 rows, columns, offset, n_bytes;
  } *taps = qc_gpu_program_reserve(self->program, sizeof *taps * QC_GPU_CHUNK * p->n_chunks,
                                   &p->taps, error);

  for (gint64 k = 0; taps && k < self->n_taps * words_per_tap(self); k++) {
    gint64 tap = k / words_per_tap(self), byte = k % words_per_tap(self) * 4;
    gint64 rows = tap / p->columns.kernel * p->rows.dilation;
    gint64 columns = tap % p->columns.kernel * p->columns.dilation;
    taps[k] = (struct Tap){rows, columns, (rows * p->a.width + columns) * p->a.pixel_stride + byte,
                           MIN(p->group_bytes - byte, 4)};
  }
  return taps != NULL;
}

/* Panels of 64 channels are cut into chunks, and those into slices of 16 bytes for each channel.
 * A quad's channels lie 16 rows apart. */
static void
pack_channel(const Packer *self, gint64 channel, guint8 *packed)
{
  gint64 slot = slot_of(self, channel), size = self->p->a.element_size;
  gint64 tap_bytes = 4 * words_per_tap(self),
         row = slot % 4 * (QC_GPU_TILE / 4) + slot % QC_GPU_TILE / 4;
  const guint8 *from = (const guint8 *)qc_tensor_array(self->conv->weights).data +
                       channel * self->depth * self->n_taps * size;
  guint8 *start =
      packed + slot / QC_GPU_TILE * self->p->n_chunks * CHUNK_BYTES + row * QC_GPU_VECTOR;

  for (gint64 i = 0; i < self->depth; i++) {
    for (gint64 byte = i * size; byte < self->n_taps * tap_bytes; byte += tap_bytes, from += size) {
      guint8 *to =
          start + byte / QC_GPU_VECTOR * (QC_GPU_VECTOR * QC_GPU_TILE) + byte % QC_GPU_VECTOR;
      if (self->floats)
        memcpy(to, from, 4);
      else
        *to = *from;
    }
  }
}

/* Unsigned, so that it wraps as the sums do. */
static guint32
bias_correction(const Packer *self, gint64 channel)
{
  gint64 count = self->depth * self->n_taps;
  const gint8 *weights = (const gint8 *)qc_tensor_array(self->conv->weights).data + channel * count;
  guint32 sum = -(guint32)count * (guint32)weight_zero_point(self, channel);

  for (gint64 i = 0; i < count; i++)
    sum += weights[i];
  return sum * (128 - self->conv->input_zero_point);
}

static gboolean
add_weights(const Packer *self, GError **error)
{
  QcGpuParameters *p = self->p;
  gint64 size = (gint64)p->n_groups * p->n_tiles * p->n_chunks * CHUNK_BYTES;
  guint8 *packed = qc_gpu_program_reserve(self->program, size, &p->weights, error);
  guint32 *bias = packed ? add_epilogue(self, error) : NULL, *zero_points = NULL;

  if (!bias)
    return FALSE;
  if (self->conv->weight_zero_points) {
    zero_points = reserve_slots(self, &p->weight_zero_points, error);
    if (!zero_points)
      return FALSE;
  }
  for (gint64 c = 0; c < self->n_channels; c++) {
    pack_channel(self, c, packed);
    if (!self->floats)
      bias[slot_of(self, c)] += bias_correction(self, c);
    if (zero_points)
      zero_points[slot_of(self, c)] = weight_zero_point(self, c);
  }
  return TRUE;
}

gint64
qc_gpu_count_chunks(const QcStep *step)
{
  const gint64 *dims = qc_tensor_shape(step->conv.weights)->dims;
  gint64 tap_words = qc_gpu_divide_up(dims[1] * qc_dtype_size(step->inputs[0].dtype), 4);

  return qc_gpu_divide_up(dims[2] * dims[3] * tap_words, QC_GPU_CHUNK);
}

gboolean
qc_gpu_translate_convolution(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                             GError **error)
{
  gboolean floats = step->inputs[0].dtype == QC_DTYPE_FLOAT32;
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init_images(launch, floats ? QC_GPU_GEMM_F32 : QC_GPU_GEMM,
                            floats ? "gemm-f32" : "gemm", program, step, &step->conv.window);

  Packer packer = start_packing(launch, program, step);
  p->n_groups = step->conv.groups;
  p->group_channels = packer.group_channels = packer.n_channels / p->n_groups;
  p->group_bytes = packer.depth * p->a.element_size;
  p->n_tiles = qc_gpu_divide_up(p->group_channels, QC_GPU_TILE);
  p->n_chunks = qc_gpu_count_chunks(step);
  p->n_blocks = qc_gpu_divide_up(p->n_pixels, QC_GPU_TILE) * p->n_groups * p->n_tiles;
  p->padding = floats ? 0 : step->conv.input_zero_point * 0x01010101U;
  p->sign_bits = floats ? 0 : 0x80808080U;
  packer.group_slots = (gint64)p->n_tiles * QC_GPU_TILE;

  qc_gpu_tensor_limit_alignment(&p->a, p->group_bytes);
  qc_gpu_tensor_limit_alignment(&p->y, p->group_channels * p->y.element_size);
  if (step->n_inputs > 1)
    qc_gpu_tensor_limit_alignment(&p->b, p->group_channels * p->b.element_size);
  return add_taps(&packer, error) && add_weights(&packer, error);
}
