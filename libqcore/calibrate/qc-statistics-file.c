/* The .qcal format, which docs/calibration.md describes. */
#include "base/qc-error.h"
#include "base/qc-file.h"
#include "base/qc-hash.h"
#include "calibrate/qc-statistics-private.h"

#include <math.h>

#define MAGIC "QCAL\r\n\x1a\n"
#define VERSION 1

#define SECTIONS_TYPE "a(sv)"
#define SAMPLES_TYPE "(uaa(iaxay))"
#define SUM_TYPE "(tt)"
#define MODEL_TYPE "(ttaax)"
#define TENSOR_TYPE "(ayttt(tt)a(ttdd)iiat)"

typedef struct {
  char magic[8];
  guint64 version, size, checksum;
} Header;

typedef struct {
  guint64 low, high;
  double min, max;
} StoredChannel;

static GVariant *
describe_shape(const QcShape *shape)
{
  return g_variant_new_fixed_array(G_VARIANT_TYPE_INT64, shape->dims, shape->rank, sizeof(gint64));
}

static GVariant *
describe_model(const QcStatistics *self)
{
  GVariantBuilder shapes = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aax"));

  for (guint i = 0; i < self->input_shapes->len; i++)
    g_variant_builder_add_value(&shapes,
                                describe_shape(&g_array_index(self->input_shapes, QcShape, i)));
  return g_variant_new(MODEL_TYPE, self->model_hash, self->n_samples, &shapes);
}

static GVariant *
describe_tensor(const char *name, const QcDistribution *tensor)
{
  g_autofree StoredChannel *channels = g_new(StoredChannel, tensor->n_channels);
  int first = 0, end = QC_N_BINS;

  for (guint i = 0; i < tensor->n_channels; i++) {
    const QcChannel *channel = &tensor->channels[i];
    channels[i] = (StoredChannel){channel->sum, channel->sum >> 64, channel->min, channel->max};
  }
  while (first < end && tensor->bins[first] == 0)
    first++;
  while (first < end && tensor->bins[end - 1] == 0)
    end--;
  return g_variant_new("(^ayttt(tt)@a(ttdd)ii@at)", name, tensor->count, tensor->zeros,
                       tensor->n_peaks, (guint64)tensor->peaks, (guint64)(tensor->peaks >> 64),
                       g_variant_new_fixed_array(G_VARIANT_TYPE("(ttdd)"), channels,
                                                 tensor->n_channels, sizeof(StoredChannel)),
                       tensor->exponent, first - QC_ZERO_BIN,
                       g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, tensor->bins + first,
                                                 end - first, sizeof(guint64)));
}

static GVariant *
describe_samples(const QcReservoir *reservoir)
{
  GVariantBuilder samples = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa(iaxay)"));

  for (guint i = 0; i < reservoir->samples->len; i++) {
    const GPtrArray *tensors = g_array_index(reservoir->samples, QcSample, i).tensors;
    g_variant_builder_open(&samples, G_VARIANT_TYPE("a(iaxay)"));
    for (guint port = 0; port < tensors->len; port++) {
      const QcTensor *tensor = tensors->pdata[port];
      g_variant_builder_add(
          &samples, "(i@ax@ay)", qc_tensor_get_dtype(tensor),
          describe_shape(qc_tensor_shape(tensor)),
          g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, qc_tensor_get_bytes(tensor), TRUE));
    }
    g_variant_builder_close(&samples);
  }
  return g_variant_new(SAMPLES_TYPE, reservoir->limit, &samples);
}

static GVariant *
describe(const QcStatistics *self)
{
  GVariantBuilder sections = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(SECTIONS_TYPE));
  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(self->tensors), (GCompareFunc)strcmp);

  g_variant_builder_add(&sections, "(sv)", "model", describe_model(self));
  if (self->preprocess)
    g_variant_builder_add(&sections, "(sv)", "preprocess",
                          g_variant_new_take_string(qc_preprocess_to_string(self->preprocess)));
  for (GList *link = names; link; link = link->next)
    g_variant_builder_add(
        &sections, "(sv)", "tensor",
        describe_tensor(link->data, g_hash_table_lookup(self->tensors, link->data)));
  g_variant_builder_add(&sections, "(sv)", "variety",
                        g_variant_new_fixed_array(G_VARIANT_TYPE(SUM_TYPE), &self->variety,
                                                  sizeof self->variety / sizeof(QcSum),
                                                  sizeof(QcSum)));
  if (self->reservoir.limit > 0 && !self->reservoir.unsaved)
    g_variant_builder_add(&sections, "(sv)", "samples", describe_samples(&self->reservoir));
  return g_variant_ref_sink(g_variant_builder_end(&sections));
}

/**
 * qc_statistics_save:
 * @self: statistics
 * @path: (type filename): the .qcal file to write
 * @error: return location for an error
 *
 * Returns: whether the file was written; if not, what was there is untouched
 */
gboolean
qc_statistics_save(QcStatistics *self, const char *path, GError **error)
{
  g_return_val_if_fail(self != NULL && path != NULL, FALSE);

  g_autoptr(GVariant) sections = describe(self);
  gconstpointer data = g_variant_get_data(sections);
  gsize size = g_variant_get_size(sections);
  Header header = {.version = VERSION, .size = size, .checksum = qc_hash(0, data, size)};
  memcpy(header.magic, MAGIC, sizeof header.magic);

  g_autoptr(QcOutput) output = qc_output_open(path, error);
  return output && qc_output_append(output, &header, sizeof header, error) &&
         qc_output_append(output, data, size, error) && qc_output_commit(output, error);
}

static gboolean
read_model(QcStatistics *self, GVariant *section)
{
  g_autoptr(GVariantIter) shapes = NULL;

  g_variant_get(section, MODEL_TYPE, &self->model_hash, &self->n_samples, &shapes);
  for (GVariant *next; (next = g_variant_iter_next_value(shapes));) {
    g_autoptr(GVariant) stored = next;
    gsize rank;
    const gint64 *dims = g_variant_get_fixed_array(stored, &rank, sizeof(gint64));
    QcShape shape = {.rank = rank};
    if (rank > QC_MAX_RANK)
      return FALSE;
    for (gsize axis = 0; axis < rank; axis++)
      shape.dims[axis] = dims[axis];
    g_array_append_val(self->input_shapes, shape);
  }
  return TRUE;
}

static gboolean
read_channels(QcDistribution *tensor, const StoredChannel *stored)
{
  for (guint i = 0; i < tensor->n_channels; i++) {
    if (!(-FLT_MAX <= stored[i].min && stored[i].min <= stored[i].max && stored[i].max <= FLT_MAX))
      return FALSE;
    tensor->channels[i] =
        (QcChannel){(QcSum)stored[i].high << 64 | stored[i].low, stored[i].min, stored[i].max};
    tensor->min = MIN(tensor->min, tensor->channels[i].min);
    tensor->max = MAX(tensor->max, tensor->channels[i].max);
  }
  return TRUE;
}

static gboolean
read_tensor(QcStatistics *self, GVariant *section)
{
  g_autoptr(GVariant) channels = NULL;
  g_autoptr(GVariant) bins = NULL;
  const char *name;
  guint64 count, zeros, n_peaks, low, high;
  gint32 exponent, first;
  gsize n_channels, n_bins;

  g_variant_get(section, "(^&ayttt(tt)@a(ttdd)ii@at)", &name, &count, &zeros, &n_peaks, &low, &high,
                &channels, &exponent, &first, &bins);
  const StoredChannel *stored =
      g_variant_get_fixed_array(channels, &n_channels, sizeof(StoredChannel));
  const guint64 *counts = g_variant_get_fixed_array(bins, &n_bins, sizeof(guint64));
  if (n_channels == 0 || n_channels > G_MAXINT32 || zeros > count ||
      ABS((gint64)first) > QC_ZERO_BIN || first + (gint64)n_bins > QC_ZERO_BIN)
    return FALSE;

  QcDistribution *tensor = qc_distribution_new(n_channels);
  g_hash_table_insert(self->tensors, g_strdup(name), tensor);
  tensor->count = count;
  tensor->zeros = zeros;
  tensor->n_peaks = n_peaks;
  tensor->peaks = (QcSum)high << 64 | low;
  tensor->exponent = exponent;
  for (gsize i = 0; i < n_bins; i++)
    tensor->bins[QC_ZERO_BIN + first + i] = counts[i];
  return read_channels(tensor, stored) &&
         exponent == qc_exponent_for(MAX(-tensor->min, tensor->max));
}

static QcTensor *
read_input(GVariant *sample, gsize port)
{
  g_autoptr(GVariant) shape = NULL;
  g_autoptr(GVariant) data = NULL;
  gint32 dtype;
  gsize rank;

  g_variant_get_child(sample, port, "(i@ax@ay)", &dtype, &shape, &data);
  const gint64 *dims = g_variant_get_fixed_array(shape, &rank, sizeof(gint64));
  g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(data);
  return qc_tensor_new(dtype, dims, rank, bytes, NULL);
}

static gboolean
read_samples(QcReservoir *reservoir, GVariant *section)
{
  g_autoptr(GVariantIter) samples = NULL;

  g_variant_get(section, SAMPLES_TYPE, &reservoir->limit, &samples);
  for (GVariant *next; (next = g_variant_iter_next_value(samples));) {
    g_autoptr(GVariant) sample = next;
    g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
    for (gsize port = 0; port < g_variant_n_children(sample); port++) {
      QcTensor *tensor = read_input(sample, port);
      if (!tensor)
        return FALSE;
      g_ptr_array_add(tensors, tensor);
    }
    qc_reservoir_offer(reservoir, tensors);
  }
  return TRUE;
}

static gboolean
read_variety(QcVariety *variety, GVariant *section)
{
  if (g_variant_get_size(section) != sizeof *variety)
    return FALSE;
  g_variant_store(section, variety);
  return TRUE;
}

/* A section that this version does not know is skipped. */
static gboolean
read_section(QcStatistics *self, const char *tag, GVariant *section)
{
  if (g_str_equal(tag, "model"))
    return g_variant_is_of_type(section, G_VARIANT_TYPE(MODEL_TYPE)) && read_model(self, section);
  if (g_str_equal(tag, "tensor"))
    return g_variant_is_of_type(section, G_VARIANT_TYPE(TENSOR_TYPE)) && read_tensor(self, section);
  if (g_str_equal(tag, "samples"))
    return g_variant_is_of_type(section, G_VARIANT_TYPE(SAMPLES_TYPE)) &&
           read_samples(&self->reservoir, section);
  if (g_str_equal(tag, "variety"))
    return g_variant_is_of_type(section, G_VARIANT_TYPE("a" SUM_TYPE)) &&
           read_variety(&self->variety, section);
  if (!g_str_equal(tag, "preprocess"))
    return TRUE;
  if (self->preprocess || !g_variant_is_of_type(section, G_VARIANT_TYPE_STRING))
    return FALSE;
  self->preprocess = qc_preprocess_parse(g_variant_get_string(section, NULL), NULL);
  return self->preprocess != NULL;
}

static gboolean
check_header(GBytes *bytes, const char *path, GError **error)
{
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  Header header = {0};

  if (size > 0)
    memcpy(&header, data, MIN(size, sizeof header));
  if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: not a .qcal file", path);
  if (header.version > VERSION)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "%s: format version %" G_GUINT64_FORMAT " needs a newer qcore", path,
                   header.version);
  if (size < sizeof header || size - sizeof header < header.size)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: the file is truncated", path);
  if (qc_hash(0, data + sizeof header, size - sizeof header) != header.checksum)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: the file is damaged: its checksum is wrong",
                   path);
  return TRUE;
}

QcStatistics *
qc_statistics_read(const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, error);

  if (!bytes || !check_header(bytes, path, error))
    return NULL;

  g_autoptr(GBytes) body =
      g_bytes_new_from_bytes(bytes, sizeof(Header), g_bytes_get_size(bytes) - sizeof(Header));
  g_autoptr(GVariant) sections =
      g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(SECTIONS_TYPE), body, FALSE));
  g_autoptr(QcStatistics) self = qc_statistics_new(0, NULL);
  gboolean valid = TRUE;

  self->origin = g_strdup(path);
  for (gsize i = 0; valid && i < g_variant_n_children(sections); i++) {
    g_autoptr(GVariant) section = NULL;
    g_autofree char *tag = NULL;
    g_variant_get_child(sections, i, "(sv)", &tag, &section);
    valid = read_section(self, tag, section);
  }
  if (valid && self->n_samples > 0)
    return g_steal_pointer(&self);
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
              "%s: the file is damaged: its statistics contradict themselves", path);
  return NULL;
}
