/* A step made ready for the CPU, and the drivers that make one. A driver is portable: it packs
 * weights, cuts the step into items for the threads, and feeds them to kernels. */
#pragma once

#include "cpu/qc-cpu-kernels.h"
#include "cpu/qc-cpu-memory.h"
#include "cpu/qc-cpu-weights.h"

#define QC_CPU_ITEMS_PER_THREAD 3

/* What one thread runs an item with. */
typedef struct {
  gpointer const *bases;
  guint8 *scratch;
  gint64 scratch_holds; /* the driver's own note of what it left there; -1 when a step starts */
} QcCpuWorker;

typedef struct _QcCpuTask QcCpuTask;
struct _QcCpuTask {
  const QcStep *step;
  const char *name;
  /* Items may run in any order, on any threads. */
  void (*run)(const QcCpuTask *self, QcCpuWorker *worker, gint64 item);
  gint64 n_items;
  gsize scratch_size;
  gboolean reads_ahead; /* up to QC_CPU_SLACK bytes beyond the first input */
  gpointer state;       /* the driver's */
};

/* What tasks are made with. */
typedef struct {
  const QcCpuKernels *kernels;
  guint threads;
  QcCpuHeap *heap;       /* for all that a task keeps, except: */
  QcCpuWeights *weights; /* what the plans for other shapes use too */
} QcCpuContext;

gboolean qc_cpu_task_init(QcCpuTask *self, const QcStep *step, const QcCpuContext *context,
                          GError **error);

/* Fails only for lack of memory. A driver that has no kernel for the step leaves `run` unset. */
typedef gboolean QcCpuDriver(QcCpuTask *task, const QcCpuContext *context);

QcCpuDriver qc_cpu_prepare_winograd;
QcCpuDriver qc_cpu_prepare_gemm;
QcCpuDriver qc_cpu_prepare_direct_depthwise;
QcCpuDriver qc_cpu_prepare_depthwise;
QcCpuDriver qc_cpu_prepare_pool;
QcCpuDriver qc_cpu_prepare_resize;
QcCpuDriver qc_cpu_prepare_elementwise;
QcCpuDriver qc_cpu_prepare_rows;
QcCpuDriver qc_cpu_prepare_attention;
QcCpuDriver qc_cpu_prepare_reference;
QcCpuDriver qc_cpu_prepare_transformer_reference;

static inline QcCpuType
qc_cpu_input_type(const QcStep *step)
{
  return step->inputs[0].dtype == QC_DTYPE_FLOAT32 ? QC_CPU_FLOAT : QC_CPU_UINT8;
}

/* Cuts `count` into equal parts of at most `most`, whose number is a multiple of `threads`. Returns
 * their size. */
static inline gint64
qc_cpu_part_size(gint64 count, gint64 most, guint threads)
{
  return qc_divide_up(count, qc_round_up(qc_divide_up(count, MAX(most, 1)), threads));
}

/* How many items to cut a step into, where that costs little. With several for each thread, the
 * others make up for a slow core. */
static inline gint64
qc_cpu_items_wanted(const QcCpuContext *context)
{
  return context->threads > 1 ? QC_CPU_ITEMS_PER_THREAD * context->threads : 1;
}

/* A QcView that is an image, with its sizes named. */
typedef struct {
  guint8 *data;
  gint64 batch, height, width, channels;
  gint64 element_size, pixel_size; /* bytes */
} QcCpuImage;

/* `bases` is NULL when only the sizes are wanted. */
static inline QcCpuImage
qc_cpu_image(const QcView *view, gpointer const *bases)
{
  const gint64 *dims = view->shape.dims;
  gint64 size = view->dtype == QC_DTYPE_FLOAT32 ? sizeof(float) : 1;
  guint8 *data = bases ? (guint8 *)bases[view->buffer] + view->offset * size : NULL;

  return (QcCpuImage){.data = data,
                      .batch = dims[0],
                      .height = dims[1],
                      .width = dims[2],
                      .channels = dims[3],
                      .element_size = size,
                      .pixel_size = view->strides[2] * size};
}

static inline gpointer
qc_cpu_pixel(const QcCpuImage *image, gint64 n, gint64 row, gint64 column)
{
  return image->data + ((n * image->height + row) * image->width + column) * image->pixel_size;
}

static inline gboolean
qc_cpu_is_inside(const QcCpuImage *image, gint64 row, gint64 column)
{
  return row >= 0 && row < image->height && column >= 0 && column < image->width;
}

/* The input position, perhaps in the padding, that `tap` reads for an output position. */
static inline gint64
qc_cpu_tap_position(const QcWindow *window, int axis, gint64 output, gint64 tap)
{
  return output * window->stride[axis] - window->pad_begin[axis] + tap * window->dilation[axis];
}

/* How many input positions lie between the first and last taps of `count` adjacent outputs. */
static inline gint64
qc_cpu_input_span(const QcWindow *window, int axis, gint64 count)
{
  return (count - 1) * window->stride[axis] +
         (window->kernel[axis] - 1) * (gint64)window->dilation[axis] + 1;
}

/* How a run of positions divides into padding, image and padding. */
typedef struct {
  gint64 before, inside, after;
  gint64 first; /* the first position inside, if there is one */
} QcCpuExtent;

static inline QcCpuExtent
qc_cpu_extent(gint64 start, gint64 count, gint64 size)
{
  gint64 before = CLAMP(-start, 0, count), first = CLAMP(start, 0, size - 1);
  gint64 inside = MAX(MIN(start + count, size) - MAX(start, 0), 0);

  return (QcCpuExtent){before, inside, count - before - inside, first};
}
