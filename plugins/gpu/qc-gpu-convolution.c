/* Packs weights for kernels/qc-product.h and qc-depthwise.h.
 *
 * Those multiply padding like any pixel, and subtract no zero point: dot products take x - 128 as
 * a signed byte, and tensor cores x itself. The bias makes up for the difference. */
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

/* Slots for each member of QcGateChannel; and a word for each segment, its rise in the high half.
 */
static gboolean
add_gate(const Packer *self, GError **error)
{
  const QcConvStep *conv = self->conv;
  guint32 *spans = reserve_slots(self, &self->p->gate_spans, error);
  guint32 *offsets = spans ? reserve_slots(self, &self->p->gate_offsets, error) : NULL;
  guint32 *gains = offsets ? reserve_slots(self, &self->p->gate_gains, error) : NULL;
  guint32 segments[QC_GATE_SIZE];

  if (!gains)
    return FALSE;
  for (gint64 c = 0; c < self->n_channels; c++) {
    spans[slot_of(self, c)] = conv->gate_channels[c].span;
    offsets[slot_of(self, c)] = conv->gate_channels[c].offset;
    gains[slot_of(self, c)] = conv->gate_channels[c].gain;
  }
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

/* For a kernel that subtracts `shift` from the input's bytes. */
static void
set_input_shift(const Packer *self, int shift)
{
  self->p->padding = self->conv->input_zero_point * 0x01010101U;
  self->p->sign_bits = shift * 0x01010101U;
}

/* `n_products` counts the zero weights that fill the depth too. Unsigned, so that it wraps as the
 * sums do. */
static guint32
bias_correction(const Packer *self, gint64 channel, gint64 n_products)
{
  gint64 count = self->depth * self->n_taps;
  const gint8 *weights = (const gint8 *)qc_tensor_array(self->conv->weights).data + channel * count;
  guint32 sum = -(guint32)n_products * (guint32)weight_zero_point(self, channel);

  for (gint64 i = 0; i < count; i++)
    sum += weights[i];
  return sum * ((self->p->sign_bits & 255) - self->conv->input_zero_point);
}

/* A word for each tap and channel: the float, or the weight less its zero point. */
static gboolean
pack_depthwise(const Packer *self, GError **error)
{
  const gint8 *weights = qc_tensor_array(self->conv->weights).data;
  gint32 *packed = qc_gpu_program_reserve(self->program, 4 * self->n_taps * self->group_slots,
                                          &self->p->weights, error);

  for (gint64 i = 0; packed && i < self->n_channels * self->n_taps; i++) {
    gint32 *word = &packed[i % self->n_taps * self->group_slots + i / self->n_taps];
    if (self->floats)
      memcpy(word, weights + 4 * i, 4);
    else
      *word = weights[i] - weight_zero_point(self, i / self->n_taps);
  }
  return packed && add_epilogue(self, error);
}

/* Taps go by patch, and each weight lies in its channel's byte of the word. */
static gboolean
pack_patches(const Packer *self, GError **error)
{
  const guint8 *weights = qc_tensor_array(self->conv->weights).data;
  gint64 width = self->p->columns.kernel, patches_across = qc_gpu_divide_up(width, QC_GPU_PATCH);
  gint64 n_taps = qc_gpu_divide_up(self->p->rows.kernel, QC_GPU_PATCH) * patches_across *
                  QC_GPU_PATCH * QC_GPU_PATCH;
  guint32 *packed = qc_gpu_program_reserve(self->program, 4 * n_taps * self->group_slots,
                                           &self->p->weights, error);
  guint32 *bias = packed ? add_epilogue(self, error) : NULL;

  set_input_shift(self, 128);
  for (gint64 c = 0; bias && c < self->n_channels; c++) {
    for (gint64 i = 0; i < self->n_taps; i++) {
      gint64 row = i / width, column = i % width;
      gint64 patch = row / QC_GPU_PATCH * patches_across + column / QC_GPU_PATCH;
      gint64 tap =
          (patch * QC_GPU_PATCH + row % QC_GPU_PATCH) * QC_GPU_PATCH + column % QC_GPU_PATCH;
      packed[tap * self->group_slots + c] = (guint32)*weights++ << (c % 4 * 8);
    }
    bias[c] += bias_correction(self, c, n_taps);
  }
  return bias != NULL;
}

gboolean
qc_gpu_translate_depthwise(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                           GError **error)
{
  gboolean floats = step->inputs[0].dtype == QC_DTYPE_FLOAT32;
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init_images(launch, floats ? QC_GPU_DEPTHWISE_F32 : QC_GPU_DEPTHWISE,
                            floats ? "depthwise-f32" : "depthwise", program, step,
                            &step->conv.window);

  Packer packer = start_packing(launch, program, step);
  packer.group_channels = packer.n_channels;
  packer.group_slots = 4 * (gint64)p->quads.value;
  if (floats || step->conv.weight_zero_points || p->a.alignment < 4 || p->columns.dilation > 1 ||
      p->columns.stride > 2)
    return pack_depthwise(&packer, error);

  gboolean strided = p->columns.stride == 2;
  p->width = qc_gpu_divisor(qc_gpu_divide_up(p->y.width, QC_GPU_STRIP));
  p->n_items = p->n_pixels / p->y.width * p->width.value * p->quads.value;
  p->n_blocks = qc_gpu_divide_up(p->n_items, QC_GPU_BLOCK);
  launch->kernel = strided ? QC_GPU_STRIP_2 : QC_GPU_STRIP_1;
  launch->name = strided ? "depthwise-s2" : "depthwise-s1";
  if (!pack_patches(&packer, error))
    return FALSE;
  /* A residual is too rare here to have an ending of its own. */
  if (step->n_inputs == 1)
    qc_gpu_launch_choose_ending(launch, 4);
  return TRUE;
}

/* Panels of 64 channels are cut into chunks, in which each channel is a row of four slices of 16
 * bytes. These are the bytes from a chunk's start to a channel's row, and from slice to slice. */
static void
place_in_chunk(const Packer *self, int channel, gint64 *row_start, gint64 *slice_stride)
{
  if (self->program->tensor_cores && !self->floats) {
    /* A lane has the sums of two neighbouring rows in every eight. */
    int row = channel % 16 / 2 * 8 + channel / 16 * 2 + channel % 2;
    *row_start = 4 * QC_GPU_VECTOR * row;
    *slice_stride = QC_GPU_VECTOR;
  } else {
    /* A thread has the sums of every sixteenth row. */
    *row_start = QC_GPU_VECTOR * (channel % 4 * 16 + channel / 4);
    *slice_stride = QC_GPU_VECTOR * QC_GPU_TILE;
  }
}

static void
pack_channel(const Packer *self, gint64 channel, guint8 *packed)
{
  gint64 slot = slot_of(self, channel), size = self->p->a.element_size;
  gint64 tap_bytes = 4 * (gint64)self->p->tap_words.value, row_start, slice_stride;
  const guint8 *from = (const guint8 *)qc_tensor_array(self->conv->weights).data +
                       channel * self->depth * self->n_taps * size;
  guint8 *panel = packed + slot / QC_GPU_TILE * self->p->n_chunks * CHUNK_BYTES;

  place_in_chunk(self, slot % QC_GPU_TILE, &row_start, &slice_stride);
  for (gint64 i = 0; i < self->depth; i++) {
    for (gint64 byte = i * size; byte < self->n_taps * tap_bytes; byte += tap_bytes, from += size) {
      gint64 slice = byte / QC_GPU_VECTOR;
      guint8 *to = panel + slice / 4 * CHUNK_BYTES + row_start + slice % 4 * slice_stride +
                   byte % QC_GPU_VECTOR;
      if (self->floats)
        memcpy(to, from, 4);
      else
        *to = *from;
    }
  }
}

static gboolean
add_weights(const Packer *self, GError **error)
{
  QcGpuParameters *p = self->p;
  gint64 size = (gint64)p->groups.value * p->group_panels.value * p->n_chunks * CHUNK_BYTES;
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
      bias[slot_of(self, c)] += bias_correction(self, c, 4 * QC_GPU_CHUNK * p->n_chunks);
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
  p->groups = qc_gpu_divisor(step->conv.groups);
  p->group_channels = packer.group_channels = packer.n_channels / step->conv.groups;
  p->group_bytes = packer.depth * p->a.element_size;
  p->tap_words = qc_gpu_divisor(qc_gpu_divide_up(p->group_bytes, 4));
  p->group_panels = qc_gpu_divisor(qc_gpu_divide_up(p->group_channels, QC_GPU_TILE));
  packer.group_slots = (gint64)p->group_panels.value * QC_GPU_TILE;
  p->quads = qc_gpu_divisor(step->conv.groups * packer.group_slots / 4);
  p->tiles_across = qc_gpu_divisor(step->conv.groups * p->group_panels.value);
  p->splits = qc_gpu_divisor(1);
  p->n_chunks = p->split_chunks = qc_gpu_count_chunks(step);
  p->n_blocks = qc_gpu_divide_up(p->n_pixels, QC_GPU_TILE) * p->tiles_across.value;
  if (!floats)
    set_input_shift(&packer, program->tensor_cores ? 0 : 128);

  qc_gpu_tensor_limit_alignment(&p->a, p->group_bytes);
  qc_gpu_tensor_limit_alignment(&p->y, p->group_channels * p->y.element_size);
  if (step->n_inputs > 1)
    qc_gpu_tensor_limit_alignment(&p->b, p->group_channels * p->b.element_size);
  return add_weights(&packer, error);
}
