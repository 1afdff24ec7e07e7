#include "base/qc-error.h"
#include "calibrate/qc-scan-kernels.h"
#include "qc-gpu-backend.h"
#include "qc-gpu-frames.h"
#include "qc-gpu-launch.h"
#include "runtime/qc-step.h"

#include <string.h>

/* The most that Vulkan may ask of a uniform buffer's offset. */
#define ALIGNMENT 256

G_STATIC_ASSERT(QC_GPU_SCAN_N_BINS == QC_N_BINS && QC_GPU_SCAN_FINE_BITS == QC_FINE_BITS);
G_STATIC_ASSERT(QC_GPU_SCAN_MIN_EXPONENT - QC_MIN_EXPONENT == 0);
G_STATIC_ASSERT(QC_GPU_GATE_SIZE == QC_GATE_SIZE);
G_STATIC_ASSERT(QC_GPU_MAX_AXES == QC_MAX_RANK + 1);

typedef struct {
  gpointer data;
  gsize address, size;
} Piece;

static void
clear_piece(gpointer data)
{
  g_free(((Piece *)data)->data);
}

/* Returns the address of `size` more bytes. */
static gsize
extend(gsize *total, gsize size)
{
  gsize address = *total;

  *total += qc_gpu_divide_up(size, ALIGNMENT) * ALIGNMENT;
  return address;
}

gpointer
qc_gpu_program_reserve(QcGpuProgram *self, gint64 size, int *address, GError **error)
{
  Piece piece = {.address = extend(&self->constants_size, size), .size = size};

  piece.data = self->constants_size <= QC_GPU_MAX_BYTES ? g_try_malloc0(size) : NULL;
  if (!piece.data) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT,
                "there is no room for %zu bytes of packed weights; a GPU takes 2 GiB at most",
                self->constants_size);
    return NULL;
  }
  g_array_append_val(self->pieces, piece);
  *address = piece.address;
  return piece.data;
}

gboolean
qc_gpu_program_add(QcGpuProgram *self, gconstpointer data, gint64 size, int *address,
                   GError **error)
{
  gpointer room = qc_gpu_program_reserve(self, size, address, error);

  if (room)
    memcpy(room, data, size);
  return room != NULL;
}

void
qc_gpu_program_hand_over_constants(QcGpuProgram *self, guint8 *destination)
{
  for (guint i = 0; i < self->pieces->len; i++) {
    const Piece *piece = &g_array_index(self->pieces, Piece, i);
    memcpy(destination + piece->address, piece->data, piece->size);
  }
  g_array_set_size(self->pieces, 0);
}

static void
give_address(QcGpuProgram *self, guint index)
{
  const QcBuffer *buffer = &g_array_index(self->plan->buffers, QcBuffer, index);

  if (self->addresses[index] == QC_GPU_NOWHERE)
    self->addresses[index] = buffer->kind == QC_BUFFER_ARENA
                                 ? buffer->arena_offset
                                 : extend(&self->memory_size, buffer->size);
}

static void
lay_out_buffers(QcGpuProgram *self)
{
  const QcPlan *plan = self->plan;

  extend(&self->memory_size, MAX(plan->arena_size, 1));
  for (guint i = 0; i < plan->buffers->len; i++) {
    self->addresses[i] = QC_GPU_NOWHERE;
    QcBufferKind kind = g_array_index(plan->buffers, QcBuffer, i).kind;
    if (kind == QC_BUFFER_ARENA || kind == QC_BUFFER_OUTPUT)
      give_address(self, i);
  }
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    for (guint port = 0; !self->on_host[i] && port < step->n_inputs; port++)
      give_address(self, step->inputs[port].buffer);
  }
  for (guint i = 0; i < plan->probes->len; i++)
    give_address(self, g_array_index(plan->probes, QcProbe, i).view.buffer);
}

static void
give_mirror_address(QcGpuProgram *self, guint index)
{
  if (self->addresses[index] != QC_GPU_NOWHERE && self->mirror_addresses[index] == QC_GPU_NOWHERE)
    self->mirror_addresses[index] =
        extend(&self->mirror_size, g_array_index(self->plan->buffers, QcBuffer, index).size);
}

/* Pinned memory is scarce, so the mirror holds only what the host touches. Where that would be more
 * than the device has, or probes need the rest, it is laid out as the device's memory is. */
static void
lay_out_mirror(QcGpuProgram *self)
{
  const QcPlan *plan = self->plan;

  extend(&self->mirror_size, 1);
  for (guint i = 0; i < plan->buffers->len; i++) {
    self->mirror_addresses[i] = QC_GPU_NOWHERE;
    if (g_array_index(plan->buffers, QcBuffer, i).kind != QC_BUFFER_ARENA)
      give_mirror_address(self, i);
  }
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    for (guint port = 0; self->on_host[i] && port < step->n_inputs + step->n_outputs; port++)
      if (qc_step_view(step, port)->dtype != QC_DTYPE_UNKNOWN)
        give_mirror_address(self, qc_step_view(step, port)->buffer);
  }
  if (plan->probes->len > 0 || self->mirror_size > self->memory_size) {
    memcpy(self->mirror_addresses, self->addresses, plan->buffers->len * sizeof(gsize));
    self->mirror_size = self->memory_size;
  }
}

static gboolean
store_parameters(QcGpuProgram *self, QcGpuLaunch *launch, GError **error)
{
  return qc_gpu_program_add(self, &launch->parameters, sizeof launch->parameters,
                            &launch->parameters_address, error);
}

static gboolean
add_scan(QcGpuProgram *self, const QcView *view, QcGpuLaunch *pair, GError **error)
{
  gint64 n_rows = view->shape.dims[0], n_channels = view->shape.dims[1];
  QcGpuParameters *p = &pair->parameters;

  qc_gpu_launch_init(pair, QC_GPU_EXTREMES, "extremes",
                     qc_gpu_divide_up(n_rows, QC_GPU_SCAN_ROWS) * n_channels);
  p->a = qc_gpu_tensor_for(self, view);
  p->a.channels = n_channels;
  p->a.pixel_stride = view->strides[0] * (gint64)sizeof(float);
  p->n_pixels = n_rows;
  p->y.address =
      extend(&self->memory_size, QC_GPU_SCAN_CHANNELS + QC_GPU_SCAN_CHANNEL_SIZE * n_channels);
  pair[1] = (QcGpuLaunch){.kernel = QC_GPU_HISTOGRAM, .name = "histogram", .parameters = *p};
  return store_parameters(self, &pair[0], error) && store_parameters(self, &pair[1], error);
}

static gboolean
add_scans(QcGpuProgram *self, GError **error)
{
  const GArray *probes = self->plan->probes;
  gsize start = self->memory_size;

  for (guint i = 0; i < probes->len; i++)
    if (!add_scan(self, &g_array_index(probes, QcProbe, i).view, &self->scans[2 * i], error))
      return FALSE;
  qc_gpu_launch_init(&self->clear, QC_GPU_CLEAR, "clear",
                     (self->memory_size - start) / QC_GPU_VECTOR);
  self->clear.parameters.y.address = start;
  return store_parameters(self, &self->clear, error);
}

int
qc_gpu_program_take_scratch(QcGpuProgram *self, QcGpuVariant *variant, gint64 size)
{
  gsize address = self->scratch_address + extend(&variant->scratch_size, size);

  self->memory_size = MAX(self->memory_size, self->scratch_address + variant->scratch_size);
  return address;
}

static gboolean
translate_step(QcGpuProgram *self, guint index, GError **error)
{
  const QcStep *step = &g_array_index(self->plan->steps, QcStep, index);
  GArray *variants = self->variants[index] = g_array_new(FALSE, FALSE, sizeof(QcGpuVariant));
  QcGpuVariant single = {.n_launches = 1};

  if (!qc_gpu_translators[step->kind](single.launches, self, step, error))
    return FALSE;
  if (single.launches[0].kernel == QC_GPU_GEMM)
    qc_gpu_list_products(variants, self, single.launches, step);
  else
    g_array_append_val(variants, single);

  for (guint i = 0; i < variants->len; i++) {
    QcGpuVariant *variant = &g_array_index(variants, QcGpuVariant, i);
    for (guint j = 0; j < variant->n_launches; j++)
      if (!store_parameters(self, &variant->launches[j], error))
        return FALSE;
  }
  return TRUE;
}

static gboolean
check_memory(const QcGpuProgram *self, GError **error)
{
  return self->memory_size <= QC_GPU_MAX_BYTES ||
         qc_fail(error, QC_ERROR_LIMIT,
                 "the activations need %zu bytes; the limit on a GPU is 2 GiB", self->memory_size);
}

static gboolean
translate(QcGpuProgram *self, GError **error)
{
  lay_out_buffers(self);
  if (!add_scans(self, error) || !check_memory(self, error))
    return FALSE;
  lay_out_mirror(self);
  self->scratch_address = self->memory_size;
  for (guint i = 0; i < self->plan->steps->len; i++)
    if (!self->on_host[i] && !translate_step(self, i, error))
      return FALSE;
  if (!check_memory(self, error))
    return FALSE;
  qc_gpu_program_find_frame_input(self);
  return store_parameters(self, &self->frames.launch, error);
}

QcGpuProgram *
qc_gpu_program_new(QcBackend *backend, QcPlan *plan, GError **error)
{
  g_autoptr(QcGpuProgram) self = g_new0(QcGpuProgram, 1);

  self->plan = qc_plan_ref(plan);
  self->tensor_cores = ((QcGpuBackend *)backend)->tensor_cores;
  self->gemm_name = ((QcGpuBackend *)backend)->gemm_name;
  self->on_host = qc_backend_list_host_steps(backend, plan);
  self->addresses = g_new0(gsize, plan->buffers->len);
  self->mirror_addresses = g_new0(gsize, plan->buffers->len);
  self->variants = g_new0(GArray *, plan->steps->len);
  self->choices = g_new0(guint, plan->steps->len);
  self->scans = g_new0(QcGpuLaunch, 2 * plan->probes->len);
  self->pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
  g_array_set_clear_func(self->pieces, clear_piece);
  return translate(self, error) ? g_steal_pointer(&self) : NULL;
}

void
qc_gpu_program_free(QcGpuProgram *self)
{
  g_array_unref(self->pieces);
  g_free(self->scans);
  for (guint i = 0; i < self->plan->steps->len; i++)
    g_clear_pointer(&self->variants[i], g_array_unref);
  g_free(self->variants);
  g_free(self->choices);
  g_free(self->mirror_addresses);
  g_free(self->addresses);
  g_free(self->on_host);
  qc_plan_unref(self->plan);
  g_free(self);
}
