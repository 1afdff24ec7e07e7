#include "qc-gpu-frames.h"

#include "qc-gpu-launch.h"

#include <string.h>

/* One thread goes through a pixel's whole window, so a huge one is left to the processor. */
#define MAX_WINDOW 8192
/* The host's costs, in taps of its filter, from timings on one x86 processor: copying a luma sample
 * with its chroma, and finishing a pixel of the result. */
#define COPY_COST 3.5
#define PIXEL_COST 100
/* A frame this small costs little either way, and must not keep its batch from the device. */
#define FEW_SAMPLES 65536

G_STATIC_ASSERT(QC_YUV_SAMPLE_BITS == 14 && QC_YUV_WEIGHT_BITS == 14 && QC_YUV_LEVEL_SHIFT == 19);

typedef struct {
  gint32 words[4];
} Vector;

typedef struct {
  guint8 *room; /* NULL to measure only */
  gsize address, size;
} Packer;

static const QcBuffer *
buffer_at(const QcPlan *plan, guint index)
{
  return &g_array_index(plan->buffers, QcBuffer, index);
}

static guint
count_reads_on_host(const QcGpuProgram *self)
{
  guint count = 0;

  for (guint i = 0; i < self->plan->steps->len; i++) {
    const QcStep *step = &g_array_index(self->plan->steps, QcStep, i);
    for (guint port = 0; self->on_host[i] && port < step->n_inputs; port++)
      count += step->inputs[port].dtype != QC_DTYPE_UNKNOWN &&
               buffer_at(self->plan, step->inputs[port].buffer)->kind == QC_BUFFER_INPUT;
  }
  return count;
}

/* One sample is made in the input's own buffer. A batch's are made where its first steps would
 * gather them. */
void
qc_gpu_program_find_frame_input(QcGpuProgram *self)
{
  const QcPlan *plan = self->plan;
  const QcStep *steps = (const QcStep *)plan->steps->data;
  guint count = 0, buffer = 0;

  for (guint i = 0; i < plan->buffers->len; i++) {
    if (buffer_at(plan, i)->kind == QC_BUFFER_INPUT) {
      count++;
      buffer = i;
    }
  }

  guint n_gathers = count > 1 ? count : 0;
  if (count == 0 || plan->probes->len > 0 || count_reads_on_host(self) != n_gathers ||
      n_gathers > plan->steps->len)
    return;

  gsize size = buffer_at(plan, buffer)->size;
  for (guint i = 0; i < n_gathers; i++) {
    if (steps[i].kind != QC_STEP_COPY || steps[i].outputs->buffer != steps[0].outputs->buffer)
      return;
    buffer = steps[i].outputs->buffer;
  }
  if (size == 0 || self->addresses[buffer] == QC_GPU_NOWHERE)
    return;

  self->frames = (QcGpuFrameInput){.count = count, .buffer = buffer, .first_step = n_gathers};
  qc_gpu_launch_init(&self->frames.launch, QC_GPU_FRAMES, "frames", count * (gint64)size);
  self->frames.launch.parameters.a.address = self->memory_size;
  self->frames.launch.parameters.y.address = self->addresses[buffer];
  self->frames.launch.parameters.width = qc_gpu_divisor(size);
}

/* Returns the address on the device. `*place` is NULL while measuring. */
static int
take(Packer *self, gsize size, gpointer *place)
{
  gsize offset = self->size;

  self->size += qc_gpu_divide_up(size, QC_GPU_VECTOR) * QC_GPU_VECTOR;
  *place = self->room ? self->room + offset : NULL;
  return self->address + offset;
}

static int
add_bytes(Packer *self, gconstpointer data, gsize size)
{
  gpointer place;
  int address = take(self, size, &place);

  if (place)
    memcpy(place, data, size);
  return address;
}

static int
find_widest(const QcYuvTaps *taps, int n_windows)
{
  int widest = 0;

  for (int i = 0; i < n_windows; i++)
    widest = MAX(widest, taps->windows[i].count);
  return widest;
}

static int
add_windows(Packer *self, const QcYuvTaps *taps, int n_windows)
{
  gsize widest = find_widest(taps, n_windows);
  Vector *windows;
  gint32 *weights;
  int address = take(self, n_windows * sizeof *windows, (gpointer *)&windows);
  int weights_address = take(self, n_windows * widest * sizeof *weights, (gpointer *)&weights);

  for (int i = 0; windows && i < n_windows; i++) {
    const QcYuvWindow *window = &taps->windows[i];
    windows[i] = (Vector){{window->first, window->count, weights_address + 4 * i * widest}};
    for (int tap = 0; tap < window->count; tap++)
      weights[i * widest + tap] = window->weights[tap];
  }
  return address;
}

/* In bytes from the start of its plane's rows: the first sample that a filter reaches. */
static gsize
find_start(const QcFrameRecipe *recipe, int component, gsize sample_size)
{
  const QcYuvComponent *samples = &recipe->frame->components[component];

  return (samples->offset + recipe->plan->across[component > 0].first * samples->step) *
         sample_size;
}

/* Copies the part of the plane that the filters reach, and describes the components in it. */
static void
add_plane(Packer *self, const QcFrameRecipe *recipe, int plane, gsize sample_size,
          Vector components[3])
{
  const QcYuvFrame *frame = recipe->frame;
  const QcYuvTaps *down = NULL;
  gsize left = G_MAXSIZE, right = 0;

  for (int i = 0; i < 3; i++) {
    if (frame->components[i].plane != plane)
      continue;
    gsize start = find_start(recipe, i, sample_size);
    gsize reach = (recipe->plan->across[i > 0].count - 1) * frame->components[i].step + 1;
    left = MIN(left, start);
    right = MAX(right, start + reach * sample_size);
    down = &recipe->plan->down[i > 0];
  }
  if (!down)
    return;

  guint8 *rows;
  gsize width = right - left, stride = frame->planes[plane].stride;
  int address = take(self, width * down->count, (gpointer *)&rows);
  for (int row = 0; rows && row < down->count; row++)
    memcpy(rows + row * width, frame->planes[plane].data + (down->first + row) * stride + left,
           width);
  for (int i = 0; i < 3; i++)
    if (frame->components[i].plane == plane)
      components[i] = (Vector){{address + find_start(recipe, i, sample_size) - left,
                                frame->components[i].step * sample_size, width}};
}

/* Returns the address of the header. */
static int
add_frame(Packer *self, const QcFrameRecipe *recipe)
{
  const QcYuvPlan *plan = recipe->plan;
  int columns = plan->axes[0].resize.count, rows = plan->axes[1].resize.count;
  int sample_size = recipe->frame->depth > 8 ? 2 : 1;
  int tables = add_bytes(self, recipe->tables, recipe->n_channels * sizeof *recipe->tables);
  Vector header[QC_GPU_FRAME_FIELDS] = {
      [QC_GPU_FRAME_SIZE] = {{recipe->width, recipe->height, recipe->n_channels, recipe->pad}},
      [QC_GPU_FRAME_AREA] = {{recipe->left, recipe->top, columns, rows}},
      [QC_GPU_FRAME_STEPS] = {{recipe->steps.origin, recipe->steps.x_step, recipe->steps.y_step,
                               recipe->channel_step}},
      [QC_GPU_FRAME_FORMAT] = {{sample_size, recipe->frame->unused_high_bits, tables}},
  };

  for (int i = 0; i < 2; i++) {
    header[QC_GPU_FRAME_WINDOWS + i].words[0] = add_windows(self, &plan->across[i], columns);
    header[QC_GPU_FRAME_WINDOWS + i].words[1] = add_windows(self, &plan->down[i], rows);
  }
  for (int i = 0; i < 3; i++) {
    const QcYuvChannel *channel = &plan->channels[recipe->bgr ? 2 - i : i];
    header[QC_GPU_FRAME_CHANNELS + i] =
        (Vector){{channel->gains[0], channel->gains[1], channel->gains[2], channel->bias}};
    add_plane(self, recipe, i, sample_size, &header[QC_GPU_FRAME_COMPONENTS]);
  }
  return add_bytes(self, header, sizeof header);
}

/* The spare places of a batch repeat its frames, which are packed once. */
static gsize
pack(const QcGpuProgram *program, const QcFrameRecipe *const *recipes, guint8 *room)
{
  Packer packer = {room, program->memory_size, 0};
  gint32 *headers;

  take(&packer, program->frames.count * sizeof *headers, (gpointer *)&headers);
  for (guint i = 0; i < program->frames.count; i++) {
    guint first = 0;
    while (recipes[first] != recipes[i])
      first++;
    if (first == i) {
      int header = add_frame(&packer, recipes[i]);
      if (headers)
        headers[i] = header;
    } else if (headers) {
      headers[i] = headers[first];
    }
  }
  return packer.size;
}

/* With a short filter and a large frame, the host scales it sooner than it could copy it. */
static gboolean
is_worth_copying(const QcYuvPlan *plan)
{
  int columns = plan->axes[0].resize.count, rows = plan->axes[1].resize.count;
  double samples = (double)plan->across[0].count * plan->down[0].count;
  double taps = (double)plan->across[0].count * rows * find_widest(&plan->down[0], rows);

  return samples <= FEW_SAMPLES || COPY_COST * samples < taps + PIXEL_COST * (double)columns * rows;
}

static gboolean
suits(const QcGpuProgram *program, const QcFrameRecipe *recipe)
{
  const QcYuvPlan *plan = recipe->plan;
  gint64 window = (gint64)find_widest(&plan->across[0], plan->axes[0].resize.count) *
                  find_widest(&plan->down[0], plan->axes[1].resize.count);

  return window <= MAX_WINDOW && is_worth_copying(plan) &&
         (gint64)recipe->width * recipe->height * recipe->n_channels ==
             program->frames.launch.parameters.width.value;
}

gsize
qc_gpu_measure_frames(const QcGpuProgram *program, const QcFrameRecipe *const *recipes)
{
  for (guint i = 0; i < program->frames.count; i++)
    if (!suits(program, recipes[i]))
      return 0;

  gsize size = pack(program, recipes, NULL);
  return program->memory_size + size <= QC_GPU_MAX_BYTES ? size : 0;
}

void
qc_gpu_pack_frames(const QcGpuProgram *program, const QcFrameRecipe *const *recipes, guint8 *room)
{
  pack(program, recipes, room);
}
