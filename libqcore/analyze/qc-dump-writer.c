/* Tensors as text, and the scale file that goes with them, in the layout of MNN's tools. */
#include "analyze/qc-comparison.h"
#include "analyze/qc-dumps-private.h"
#include "base/qc-file.h"
#include "graph/ops/qc-array.h"
#include "model/qc-json.h"

#include <errno.h>

/* Leaves room for a suffix within the 255 bytes of a file's name. */
#define MAX_NAME_BYTES 200
#define FLUSH_BYTES (1 << 20)

/* A name that is safe as a file's, and that no other layer has in any case. */
static char *
choose_name(const char *wanted, GHashTable *taken)
{
  g_autofree char *start = g_strndup(wanted, MAX_NAME_BYTES);
  g_autofree char *valid = g_utf8_make_valid(start, -1);
  g_autoptr(GString) stem = g_string_new(NULL);

  for (const char *c = valid; *c && stem->len < MAX_NAME_BYTES; c = g_utf8_next_char(c)) {
    gunichar character = g_utf8_get_char(c);
    gboolean unsafe = g_unichar_iscntrl(character) || *c == '/' || *c == '\\';
    g_string_append_unichar(stem, unsafe ? '_' : character);
  }

  char *name = g_strdup(stem->str);
  for (guint number = 2; !g_hash_table_add(taken, g_utf8_casefold(name, -1)); number++) {
    g_free(name);
    name = g_strdup_printf("%s.%u", stem->str, number);
  }
  return name;
}

static gboolean
write_tensor(const char *folder, const char *name, const QcTensor *tensor, int shift,
             GError **error)
{
  g_autofree char *file = qc_dump_file_name(name, 0);
  g_autofree char *path = g_build_filename(folder, file, NULL);
  g_autoptr(QcOutput) output = qc_output_open(path, error);
  g_autoptr(GString) text = g_string_new(NULL);
  QcArray array = qc_tensor_array(tensor);
  gint64 count = qc_shape_count(&array.shape);
  gint64 width = array.shape.rank > 1 ? array.shape.dims[array.shape.rank - 1] : 1;

  for (gint64 i = 0; output && i < count; i++) {
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    float value;
    qc_convert(&value, QC_DTYPE_FLOAT32, qc_array_at(&array, i), array.dtype, 1);
    g_string_append(text, g_ascii_formatd(number, sizeof number, "%.7g", value - (float)shift));
    g_string_append(text, (i + 1) % width == 0 ? "\t\n" : "\t");
    if (text->len < FLUSH_BYTES && i + 1 < count)
      continue;
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error) ||
        !qc_output_append(output, text->str, text->len, error))
      return FALSE;
    g_string_truncate(text, 0);
  }
  return output && qc_output_commit(output, error);
}

/* The format gives each scale one consecutive part of the data, so those of an inner axis are
 * repeated. */
static void
add_op(JsonBuilder *json, const char *name, const QcPair *pair, const QcShape *shape, int shift)
{
  const QcQuantParams *params = pair->params;
  gsize count = params->axis < 0 ? 1 : qc_shape_product(shape, 0, params->axis + 1);

  json_builder_begin_object(json);
  qc_json_set_text(json, "name", name);
  qc_json_begin_array(json, "outputs");
  json_builder_begin_object(json);
  qc_json_set_int(json, "tensorIndex", pair->tensor->id);
  qc_json_begin_array(json, "scales");
  for (gsize i = 0; i < count; i++)
    json_builder_add_double_value(json, params->scales[i % params->n_scales]);
  json_builder_end_array(json);
  qc_json_begin_array(json, "zeropoint");
  for (gsize i = 0; i < count; i++)
    json_builder_add_int_value(json, params->zero_points[i % params->n_scales] - shift);
  json_builder_end_array(json);
  qc_json_set_int(json, "clampMin", params->min - shift);
  qc_json_set_int(json, "clampMax", params->max - shift);
  json_builder_end_object(json);
  json_builder_end_array(json);
  json_builder_end_object(json);
}

static gboolean
make_folder(const char *path, GError **error)
{
  if (g_mkdir_with_parents(path, 0777) != 0)
    return qc_fail_on_folder(path, errno, error);
  return TRUE;
}

typedef struct {
  const GPtrArray *pairs;
  const char *float_folder, *quantized_folder;
  GHashTable *taken;
  JsonBuilder *json;
} Writer;

static gboolean
write_pairs(gpointer data, guint first, guint count, QcTensor *const *reference,
            QcTensor *const *quantized, GError **error)
{
  const Writer *writer = data;

  for (guint i = 0; i < count; i++) {
    const QcPair *pair = writer->pairs->pdata[first + i];
    if (!pair->params || qc_shape_count(qc_tensor_shape(quantized[i])) == 0)
      continue;
    g_autofree char *name = choose_name(pair->name, writer->taken);
    /* MNN's quantized values are signed. */
    int shift = pair->params->dtype == QC_DTYPE_UINT8 ? 128 : 0;
    if (!write_tensor(writer->float_folder, name, reference[i], 0, error) ||
        !write_tensor(writer->quantized_folder, name, quantized[i], shift, error))
      return FALSE;
    add_op(writer->json, name, pair, qc_tensor_shape(quantized[i]), shift);
  }
  return TRUE;
}

gboolean
qc_comparison_write_dumps(QcComparison *self, const GPtrArray *pairs, const GPtrArray *inputs,
                          const char *folder, GError **error)
{
  g_autofree char *floats = g_build_filename(folder, "float", NULL);
  g_autofree char *quantized = g_build_filename(folder, "quant", NULL);
  g_autofree char *scales = g_build_filename(folder, "scales.json", NULL);
  g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(JsonBuilder) json = json_builder_new();
  Writer writer = {.pairs = pairs,
                   .float_folder = floats,
                   .quantized_folder = quantized,
                   .taken = taken,
                   .json = json};

  if (!make_folder(floats, error) || !make_folder(quantized, error))
    return FALSE;
  json_builder_begin_array(json);
  if (!qc_comparison_run(self, inputs, write_pairs, &writer, NULL, NULL, error))
    return FALSE;
  json_builder_end_array(json);

  g_autoptr(GString) text = g_string_new(NULL);
  qc_json_append_file(json, text);
  return qc_file_write(scales, text->str, text->len, error);
}
