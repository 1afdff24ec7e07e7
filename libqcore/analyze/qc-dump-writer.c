/* Tensors as text, and the scale file that goes with them, in the layout of MNN's tools. */
#include "analyze/qc-dumps-private.h"
#include "analyze/qc-findings.h"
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
    if (!qc_output_append(output, text->str, text->len, error))
      return FALSE;
    g_string_truncate(text, 0);
  }
  return output && qc_output_commit(output, error);
}

/* The format gives each scale one stretch of the data, so those of an inner axis are repeated. */
static void
add_op(JsonBuilder *json, const char *name, const QcPair *pair, const QcShape *shape, int shift)
{
  const QcCoding *coding = &pair->coding;
  gint64 count = coding->axis < 0 ? 1 : qc_shape_product(shape, 0, coding->axis + 1);

  json_builder_begin_object(json);
  qc_json_set_text(json, "name", name);
  qc_json_begin_array(json, "outputs");
  json_builder_begin_object(json);
  qc_json_set_int(json, "tensorIndex", pair->tensor->id);
  qc_json_begin_array(json, "scales");
  for (gint64 i = 0; i < count; i++)
    json_builder_add_double_value(json, coding->scales[i % coding->n_scales]);
  json_builder_end_array(json);
  qc_json_begin_array(json, "zeropoint");
  for (gint64 i = 0; i < count; i++)
    json_builder_add_int_value(json, (int)coding->zero_points[i % coding->n_scales] - shift);
  json_builder_end_array(json);
  qc_json_set_int(json, "clampMin", coding->min - shift);
  qc_json_set_int(json, "clampMax", coding->max - shift);
  json_builder_end_object(json);
  json_builder_end_array(json);
  json_builder_end_object(json);
}

static gboolean
make_folder(const char *path, GError **error)
{
  return g_mkdir_with_parents(path, 0777) == 0 || qc_fail_on_folder(path, errno, error);
}

gboolean
qc_findings_write_dumps(const QcFindings *self, QcTensor *const *reference,
                        QcTensor *const *observed, const char *folder, GError **error)
{
  g_autofree char *floats = g_build_filename(folder, "float", NULL);
  g_autofree char *codes = g_build_filename(folder, "quant", NULL);
  g_autofree char *scales = g_build_filename(folder, "scales.json", NULL);
  g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(JsonBuilder) json = json_builder_new();

  if (!make_folder(floats, error) || !make_folder(codes, error))
    return FALSE;
  json_builder_begin_array(json);
  for (guint i = 0; i < self->pairing.pairs->len; i++) {
    const QcPair *pair = self->pairing.pairs->pdata[i];
    if (!pair->rounded || qc_shape_count(qc_tensor_shape(observed[i])) == 0)
      continue;
    g_autofree char *name = choose_name(pair->name, taken);
    /* MNN's codes are signed. */
    int shift = pair->observed->dtype == QC_DTYPE_UINT8 ? 128 : 0;
    if (!write_tensor(floats, name, reference[i], 0, error) ||
        !write_tensor(codes, name, observed[i], shift, error))
      return FALSE;
    add_op(json, name, pair, qc_tensor_shape(observed[i]), shift);
  }
  json_builder_end_array(json);

  g_autoptr(GString) text = g_string_new(NULL);
  qc_json_append_file(json, text);
  return qc_file_write(scales, text->str, text->len, error);
}
