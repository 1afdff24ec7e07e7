#include "cpu/qc-cpu-weights.h"

#include "runtime/qc-step.h"

#include <string.h>

/* The name and the packing are the key. */
typedef struct {
  char *name; /* of the node's result */
  QcCpuPacking packing;
  QcStep step; /* for its parameters only */
  const guint8 *packed;
} Layer;

static guint
hash_layer(gconstpointer layer)
{
  return g_str_hash(((const Layer *)layer)->name);
}

static gboolean
have_same_key(gconstpointer first, gconstpointer second)
{
  const Layer *a = first, *b = second;

  return strcmp(a->name, b->name) == 0 && a->packing.pack == b->packing.pack &&
         a->packing.kernels == b->packing.kernels && a->packing.size == b->packing.size &&
         memcmp(a->packing.choices, b->packing.choices, sizeof a->packing.choices) == 0;
}

static void
free_layer(gpointer data)
{
  Layer *layer = data;

  qc_step_clear(&layer->step);
  g_free(layer->name);
  g_free(layer);
}

static const guint8 *
pack(const QcCpuPacking *packing, QcCpuHeap *heap)
{
  guint8 *packed = qc_cpu_heap_alloc(heap, 1, packing->size);

  return packed && packing->pack(packing->state, packed) ? packed : NULL;
}

const guint8 *
qc_cpu_weights_get(QcCpuWeights *self, const QcStep *step, const QcCpuPacking *packing,
                   QcCpuHeap *plan_heap)
{
  Layer key = {.name = step->node ? step->node->outputs[0]->name : "", .packing = *packing};

  if (!self->layers)
    self->layers = g_hash_table_new_full(hash_layer, have_same_key, free_layer, NULL);

  const Layer *known = g_hash_table_lookup(self->layers, &key);
  if (known)
    return qc_conv_step_has_same_filters(&known->step.conv, &step->conv) ? known->packed
                                                                         : pack(packing, plan_heap);
  key.packed = pack(packing, &self->heap);
  if (key.packed) {
    key.name = g_strdup(key.name);
    key.step = qc_step_copy(step);
    g_hash_table_add(self->layers, g_memdup2(&key, sizeof key));
  }
  return key.packed;
}

void
qc_cpu_weights_clear(QcCpuWeights *self)
{
  g_clear_pointer(&self->layers, g_hash_table_unref);
  qc_cpu_heap_clear(&self->heap);
}
