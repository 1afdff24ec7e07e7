#include "base/qc-error.h"
#include "calibrate/qc-statistics-private.h"

#include <glob.h>

G_DEFINE_FLAGS_TYPE(QcNeeds, qc_needs, G_DEFINE_ENUM_VALUE(QC_NEEDS_USUAL, "usual"),
                    G_DEFINE_ENUM_VALUE(QC_NEEDS_EVERY_TENSOR, "every-tensor"),
                    G_DEFINE_ENUM_VALUE(QC_NEEDS_SAMPLES, "samples"),
                    G_DEFINE_ENUM_VALUE(QC_NEEDS_CHECK, "check"))

/**
 * QcStatistics:
 *
 * The immutable result of calibrating one model: a #QcDistribution for each tensor.
 */
G_DEFINE_BOXED_TYPE(QcStatistics, qc_statistics, qc_statistics_ref, qc_statistics_unref)

QcStatistics *
qc_statistics_new(guint64 model_hash, QcPreprocess *preprocess)
{
  QcStatistics *self = g_atomic_rc_box_new0(QcStatistics);

  self->model_hash = model_hash;
  qc_reservoir_init(&self->reservoir, 0);
  self->preprocess = preprocess ? qc_preprocess_ref(preprocess) : NULL;
  self->input_shapes = g_array_new(FALSE, TRUE, sizeof(QcShape));
  self->tensors =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)qc_distribution_unref);
  return self;
}

/**
 * qc_statistics_ref:
 * @self: statistics
 *
 * Returns: (transfer full): @self
 */
QcStatistics *
qc_statistics_ref(QcStatistics *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_statistics(gpointer data)
{
  QcStatistics *self = data;

  g_free(self->origin);
  qc_reservoir_clear(&self->reservoir);
  g_clear_pointer(&self->preprocess, qc_preprocess_unref);
  g_array_unref(self->input_shapes);
  g_hash_table_unref(self->tensors);
}

/**
 * qc_statistics_unref:
 * @self: (transfer full): statistics
 *
 * Drops a reference.
 */
void
qc_statistics_unref(QcStatistics *self)
{
  g_atomic_rc_box_release_full(self, clear_statistics);
}

static gboolean
exceeds(const QcShape *shapes, const GArray *kept)
{
  for (guint i = 0; i < kept->len; i++) {
    const QcShape *other = &g_array_index(kept, QcShape, i);
    if (shapes[i].rank != other->rank)
      return shapes[i].rank > other->rank;
    for (int axis = 0; axis < other->rank; axis++)
      if (shapes[i].dims[axis] != other->dims[axis])
        return shapes[i].dims[axis] > other->dims[axis];
  }
  return FALSE;
}

void
qc_statistics_note_shapes(QcStatistics *self, const QcShape *shapes, guint n_shapes)
{
  if (self->input_shapes->len != n_shapes || exceeds(shapes, self->input_shapes))
    g_array_append_vals(g_array_set_size(self->input_shapes, 0), shapes, n_shapes);
}

QcStatistics *
qc_statistics_copy(const QcStatistics *self)
{
  QcStatistics *copy = qc_statistics_new(self->model_hash, self->preprocess);
  GHashTableIter iter;
  gpointer name, distribution;

  copy->n_samples = self->n_samples;
  copy->variety = self->variety;
  g_array_append_vals(copy->input_shapes, self->input_shapes->data, self->input_shapes->len);
  g_hash_table_iter_init(&iter, self->tensors);
  while (g_hash_table_iter_next(&iter, &name, &distribution))
    g_hash_table_insert(copy->tensors, g_strdup(name), qc_distribution_ref(distribution));
  return copy;
}

static gboolean
check_alike(const QcStatistics *a, const QcStatistics *b, GError **error)
{
  const char *first = a->origin ? a->origin : "one calibration";
  const char *second = b->origin ? b->origin : "another";

  if (a->model_hash != b->model_hash)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s and %s were made for different models", first,
                   second);
  if (a->preprocess && b->preprocess ? qc_preprocess_equal(a->preprocess, b->preprocess)
                                     : a->preprocess == b->preprocess)
    return TRUE;

  g_autofree char *one = a->preprocess ? qc_preprocess_to_string(a->preprocess) : g_strdup("none");
  g_autofree char *other =
      b->preprocess ? qc_preprocess_to_string(b->preprocess) : g_strdup("none");
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "%s and %s were made with different preprocessing: '%s' and '%s'", first, second,
                 one, other);
}

/**
 * qc_statistics_merge:
 * @self: statistics
 * @other: those of other samples, for the same model and preprocessing
 * @error: return location for an error
 *
 * Returns: (transfer full): what one calibration on all the samples would have given
 */
QcStatistics *
qc_statistics_merge(QcStatistics *self, QcStatistics *other, GError **error)
{
  g_return_val_if_fail(self != NULL && other != NULL, NULL);
  if (!check_alike(self, other, error))
    return NULL;

  QcStatistics *merged = qc_statistics_new(self->model_hash, self->preprocess);
  merged->origin = g_strdup(self->origin);
  merged->n_samples = self->n_samples + other->n_samples;
  merged->variety = self->variety;
  qc_variety_add(&merged->variety, &other->variety);
  qc_reservoir_add(&merged->reservoir, &self->reservoir);
  qc_reservoir_add(&merged->reservoir, &other->reservoir);
  qc_statistics_note_shapes(merged, (QcShape *)self->input_shapes->data, self->input_shapes->len);
  qc_statistics_note_shapes(merged, (QcShape *)other->input_shapes->data, other->input_shapes->len);

  GHashTableIter iter;
  gpointer name, mine;
  g_hash_table_iter_init(&iter, self->tensors);
  while (g_hash_table_iter_next(&iter, &name, &mine)) {
    const QcDistribution *theirs = g_hash_table_lookup(other->tensors, name);
    if (theirs && theirs->n_channels == ((QcDistribution *)mine)->n_channels) {
      QcDistribution *sum = qc_distribution_copy(mine);
      qc_distribution_add(sum, theirs);
      g_hash_table_insert(merged->tensors, g_strdup(name), sum);
    }
  }
  return merged;
}

/* A name that is a file is never a pattern, and one that matches nothing is left to fail later. */
static void
expand(const char *pattern, GPtrArray *paths)
{
  glob_t found = {0};

  if (g_file_test(pattern, G_FILE_TEST_EXISTS) || glob(pattern, 0, NULL, &found) != 0)
    g_ptr_array_add(paths, g_strdup(pattern));
  for (gsize i = 0; i < found.gl_pathc; i++)
    g_ptr_array_add(paths, g_strdup(found.gl_pathv[i]));
  globfree(&found);
}

/**
 * qc_statistics_load:
 * @patterns: (array zero-terminated=1) (element-type filename): paths or globs of .qcal files
 * @error: return location for an error
 *
 * Returns: (transfer full): the files' statistics, merged; a file named twice counts once
 */
QcStatistics *
qc_statistics_load(const char *const *patterns, GError **error)
{
  g_return_val_if_fail(patterns != NULL && patterns[0] != NULL, NULL);

  g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(QcStatistics) total = NULL;

  for (; *patterns; patterns++)
    expand(*patterns, paths);
  for (guint i = 0; i < paths->len; i++) {
    if (!g_hash_table_add(seen, g_canonicalize_filename(paths->pdata[i], NULL)))
      continue;
    g_autoptr(QcStatistics) part = qc_statistics_read(paths->pdata[i], error);
    g_autoptr(QcStatistics) before = g_steal_pointer(&total);
    total = part && before ? qc_statistics_merge(before, part, error) : g_steal_pointer(&part);
    if (!total)
      return NULL;
  }
  return g_steal_pointer(&total);
}

/**
 * qc_statistics_get_n_samples:
 * @self: statistics
 *
 * Returns: how many samples they cover
 */
guint64
qc_statistics_get_n_samples(QcStatistics *self)
{
  return self->n_samples;
}

/**
 * qc_statistics_get_preprocess:
 * @self: statistics
 *
 * Returns: (transfer none) (nullable): how the samples were made from images
 */
QcPreprocess *
qc_statistics_get_preprocess(QcStatistics *self)
{
  return self->preprocess;
}

/**
 * qc_statistics_get_distribution:
 * @self: statistics
 * @tensor: a tensor's name
 *
 * Returns: (transfer none) (nullable): its distribution, if it was observed
 */
QcDistribution *
qc_statistics_get_distribution(QcStatistics *self, const char *tensor)
{
  return g_hash_table_lookup(self->tensors, tensor);
}

/**
 * qc_statistics_get_range:
 * @self: statistics
 * @tensor: a tensor's name
 * @min: (out): its smallest value
 * @max: (out): its largest value
 *
 * Returns: whether the tensor was observed
 */
gboolean
qc_statistics_get_range(QcStatistics *self, const char *tensor, float *min, float *max)
{
  const QcDistribution *distribution = qc_statistics_get_distribution(self, tensor);

  *min = *max = 0;
  if (distribution)
    qc_distribution_get_range(distribution, min, max);
  return distribution != NULL;
}
