#include "qc-gst-meta.h"

#define SAMPLE_META "QcSampleMeta"
#define MAPPING_META "QcMappingMeta"
#define READ_ERROR_META "QcReadErrorMeta"
#define GENERATION_META "QcGenerationMeta"
#define MODEL_META "QcModelMeta"

static void
register_metas(void)
{
  /* With no tags, a meta survives the stock converters and scalers. */
  static const char *no_tags[] = {NULL};
  static gsize registered;

  if (g_once_init_enter(&registered)) {
    gst_meta_register_custom(SAMPLE_META, no_tags, NULL, NULL, NULL);
    gst_meta_register_custom(MAPPING_META, no_tags, NULL, NULL, NULL);
    gst_meta_register_custom(READ_ERROR_META, no_tags, NULL, NULL, NULL);
    gst_meta_register_custom(GENERATION_META, no_tags, NULL, NULL, NULL);
    gst_meta_register_custom(MODEL_META, no_tags, NULL, NULL, NULL);
    g_once_init_leave(&registered, 1);
  }
}

static GstStructure *
find_fields(GstBuffer *buffer, const char *name)
{
  register_metas();
  GstCustomMeta *meta = gst_buffer_get_custom_meta(buffer, name);

  return meta ? gst_custom_meta_get_structure(meta) : NULL;
}

static GstStructure *
ensure_fields(GstBuffer *buffer, const char *name)
{
  GstStructure *fields = find_fields(buffer, name);

  return fields ? fields : gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, name));
}

/**
 * qc_gst_buffer_set_sample:
 * @buffer: a writable buffer
 * @path: (nullable) (type filename): the file that the sample came from
 * @index: its position in the stream, from 0
 * @label: its true class, or -1
 *
 * Says which sample a buffer holds. qcore's elements hand this on to what they make of it.
 */
void
qc_gst_buffer_set_sample(GstBuffer *buffer, const char *path, guint64 index, int label)
{
  g_return_if_fail(gst_buffer_is_writable(buffer));

  g_autofree char *text = path ? g_utf8_make_valid(path, -1) : NULL;
  gst_structure_set(ensure_fields(buffer, SAMPLE_META), "path", G_TYPE_STRING, text, "index",
                    G_TYPE_UINT64, index, "label", G_TYPE_INT, label, NULL);
}

/**
 * qc_gst_buffer_get_sample:
 * @buffer: a buffer
 * @path: (out) (optional) (nullable) (transfer none): the sample's file, as UTF-8
 * @index: (out) (optional): its position in the stream
 * @label: (out) (optional): its true class, or -1
 *
 * Returns: whether @buffer says which sample it holds; if not, the results are %NULL, 0 and -1
 */
gboolean
qc_gst_buffer_get_sample(GstBuffer *buffer, const char **path, guint64 *index, int *label)
{
  const GstStructure *fields = find_fields(buffer, SAMPLE_META);

  if (path)
    *path = fields ? gst_structure_get_string(fields, "path") : NULL;
  if (index && !(fields && gst_structure_get_uint64(fields, "index", index)))
    *index = 0;
  if (label && !(fields && gst_structure_get_int(fields, "label", label)))
    *label = -1;
  return fields != NULL;
}

/**
 * qc_gst_buffer_name_sample:
 * @buffer: a buffer
 *
 * Returns: (nullable): what to call its sample in a message: "cat.jpg", "x.npy[3]" or "frame 3"
 */
char *
qc_gst_buffer_name_sample(GstBuffer *buffer)
{
  const char *path;
  guint64 index;

  if (!qc_gst_buffer_get_sample(buffer, &path, &index, NULL))
    return NULL;
  if (!path)
    return g_strdup_printf("frame %" G_GUINT64_FORMAT, index);
  return g_str_has_suffix(path, ".npy") ? g_strdup_printf("%s[%" G_GUINT64_FORMAT "]", path, index)
                                        : g_strdup(path);
}

/**
 * qc_gst_buffer_set_dataset:
 * @buffer: a writable buffer, after qc_gst_buffer_set_sample()
 * @dataset: (nullable): the dataset in which the sample has its index, and its boxes or mask
 */
void
qc_gst_buffer_set_dataset(GstBuffer *buffer, QcDataset *dataset)
{
  g_return_if_fail(gst_buffer_is_writable(buffer));

  gst_structure_set(ensure_fields(buffer, SAMPLE_META), "dataset", QC_TYPE_DATASET, dataset, NULL);
}

static gpointer
peek_field(GstBuffer *buffer, const char *meta, const char *name)
{
  const GstStructure *fields = find_fields(buffer, meta);
  const GValue *value = fields ? gst_structure_get_value(fields, name) : NULL;

  return value ? g_value_peek_pointer(value) : NULL;
}

/**
 * qc_gst_buffer_get_dataset:
 * @buffer: a buffer
 *
 * Returns: (transfer none) (nullable): the dataset that its sample came from
 */
QcDataset *
qc_gst_buffer_get_dataset(GstBuffer *buffer)
{
  return peek_field(buffer, SAMPLE_META, "dataset");
}

/**
 * qc_gst_buffer_set_mapping:
 * @buffer: a writable buffer
 * @mapping: (nullable): where the image lies in the model's input
 */
void
qc_gst_buffer_set_mapping(GstBuffer *buffer, const QcImageMapping *mapping)
{
  g_return_if_fail(gst_buffer_is_writable(buffer));

  gst_structure_set(ensure_fields(buffer, MAPPING_META), "mapping", QC_TYPE_IMAGE_MAPPING, mapping,
                    NULL);
}

/**
 * qc_gst_buffer_get_mapping:
 * @buffer: a buffer of tensors
 *
 * Returns: (transfer none) (nullable): what qc_tensor_decoder_run() needs to give results in the
 * image's own pixels
 */
const QcImageMapping *
qc_gst_buffer_get_mapping(GstBuffer *buffer)
{
  return peek_field(buffer, MAPPING_META, "mapping");
}

/**
 * qc_gst_buffer_set_read_error:
 * @buffer: a writable, empty buffer
 * @cause: why the file could not be read; it names the file
 *
 * Makes @buffer stand in for a file, so that qimagedec skips and counts it like a damaged one.
 */
void
qc_gst_buffer_set_read_error(GstBuffer *buffer, const GError *cause)
{
  g_return_if_fail(gst_buffer_is_writable(buffer));

  gst_structure_set(ensure_fields(buffer, READ_ERROR_META), "cause", G_TYPE_ERROR, cause, NULL);
}

/**
 * qc_gst_buffer_get_read_error:
 * @buffer: a buffer
 *
 * Returns: (transfer none) (nullable): why the file that @buffer stands in for could not be read
 */
const GError *
qc_gst_buffer_get_read_error(GstBuffer *buffer)
{
  const GstStructure *fields = find_fields(buffer, READ_ERROR_META);

  return fields ? g_value_get_boxed(gst_structure_get_value(fields, "cause")) : NULL;
}

/**
 * qc_gst_buffer_set_generation:
 * @buffer: a writable buffer with results
 * @generation: which of its element's models made them
 */
void
qc_gst_buffer_set_generation(GstBuffer *buffer, guint generation)
{
  g_return_if_fail(gst_buffer_is_writable(buffer));

  gst_structure_set(ensure_fields(buffer, GENERATION_META), "generation", G_TYPE_UINT, generation,
                    NULL);
}

/**
 * qc_gst_buffer_get_generation:
 * @buffer: a buffer from qexec or qinfer
 * @generation: (out): 0 for the model that the element started with, then 1, 2 and so on
 *
 * Returns: whether a model made or looked at @buffer
 */
gboolean
qc_gst_buffer_get_generation(GstBuffer *buffer, guint *generation)
{
  const GstStructure *fields = find_fields(buffer, GENERATION_META);

  *generation = 0;
  return fields && gst_structure_get_uint(fields, "generation", generation);
}

/**
 * qc_gst_buffer_new_model:
 * @model: a model
 *
 * Returns: (transfer full): a buffer for %QC_GST_MODEL_CAPS
 */
GstBuffer *
qc_gst_buffer_new_model(QcModel *model)
{
  g_return_val_if_fail(QC_IS_MODEL(model), NULL);

  GstBuffer *buffer = gst_buffer_new();
  gst_structure_set(ensure_fields(buffer, MODEL_META), "model", QC_TYPE_MODEL, model, NULL);
  return buffer;
}

/**
 * qc_gst_buffer_get_model:
 * @buffer: a buffer
 *
 * Returns: (transfer none) (nullable): the model that @buffer refers to
 */
QcModel *
qc_gst_buffer_get_model(GstBuffer *buffer)
{
  const GstStructure *fields = find_fields(buffer, MODEL_META);

  return fields ? g_value_get_object(gst_structure_get_value(fields, "model")) : NULL;
}

/**
 * qc_gst_message_get_results:
 * @message: any message
 *
 * Reads a message "qcore-results", whose array bindings cannot reach safely by themselves.
 *
 * Returns: (transfer full) (element-type GstStructure): a copy of each result; none for any other
 *   message
 */
GList *
qc_gst_message_get_results(GstMessage *message)
{
  if (!gst_message_has_name(message, "qcore-results"))
    return NULL;

  const GValue *array = gst_structure_get_value(gst_message_get_structure(message), "results");
  GList *results = NULL;
  for (guint i = gst_value_array_get_size(array); i > 0; i--)
    results = g_list_prepend(results, g_value_dup_boxed(gst_value_array_get_value(array, i - 1)));
  return results;
}
