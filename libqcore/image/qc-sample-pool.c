#include "image/qc-sample-pool.h"

/* Enough for a batch of small samples. A calibration lets go of hundreds at once. */
#define MAX_IDLE_BYTES (8 << 20)

/* ThreadSanitizer cannot see GBytes count references, and would take a second use for a race. */
#ifdef __SANITIZE_THREAD__
#define REUSES_MEMORY FALSE
#else
#define REUSES_MEMORY TRUE
#endif

typedef struct {
  QcSamplePool *pool;
  GBytes *memory;
} Loan;

QcSamplePool *
qc_sample_pool_new(void)
{
  return g_async_queue_new_full((GDestroyNotify)g_bytes_unref);
}

void
qc_sample_pool_unref(QcSamplePool *self)
{
  g_async_queue_unref(self);
}

static void
give_back(gpointer data)
{
  Loan *loan = data;

  if (REUSES_MEMORY &&
      g_async_queue_length(loan->pool) * g_bytes_get_size(loan->memory) < MAX_IDLE_BYTES)
    g_async_queue_push_front(loan->pool, loan->memory);
  else
    g_bytes_unref(loan->memory);
  g_async_queue_unref(loan->pool);
  g_free(loan);
}

QcTensor *
qc_sample_pool_acquire(QcSamplePool *self, QcDType dtype, const QcShape *shape, GError **error)
{
  gsize size = qc_dtype_size(dtype) * qc_shape_count(shape);
  g_autoptr(GBytes) memory = g_async_queue_try_pop(self);

  if (!memory || g_bytes_get_size(memory) != size) {
    g_autoptr(QcTensor) fresh = qc_tensor_alloc(dtype, shape, error);
    if (!fresh)
      return NULL;
    g_clear_pointer(&memory, g_bytes_unref);
    memory = g_bytes_ref(qc_tensor_get_bytes(fresh));
  }

  Loan loan = {g_async_queue_ref(self), g_bytes_ref(memory)};
  g_autoptr(GBytes) lent = g_bytes_new_with_free_func(g_bytes_get_data(memory, NULL), size,
                                                      give_back, g_memdup2(&loan, sizeof loan));
  return qc_tensor_new(dtype, shape->dims, shape->rank, lent, error);
}
