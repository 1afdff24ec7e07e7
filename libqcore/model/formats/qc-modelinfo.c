/* The key file beside an ONNX model from which GStreamer 1.28's onnxinference learns its tensors.
 */
#include "base/qc-error.h"
#include "image/qc-preprocess-private.h"
#include "model/formats/qc-formats.h"
#include "model/qc-model-private.h"
#include "results/qc-tensor-decoder.h"
#include "results/qc-tensor-ids.h"

#define HEADER "modelinfo"

static gboolean
can_name_group(const char *name)
{
  for (const char *c = name; *c; c++)
    if (*c == '[' || *c == ']' || g_ascii_iscntrl(*c))
      return FALSE;
  return *name && g_utf8_validate(name, -1, NULL) && !g_str_equal(name, HEADER);
}

gboolean
qc_modelinfo_check(QcModel *model, GError **error)
{
  const GPtrArray *lists[] = {model->graph->inputs, model->graph->outputs};

  if (model->inputs->len != 1)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "%s: has %u inputs; a .modelinfo file is for one",
                   model->name, model->inputs->len);
  for (guint list = 0; list < G_N_ELEMENTS(lists); list++)
    for (guint i = 0; i < lists[list]->len; i++) {
      const char *name = ((QcValue *)lists[list]->pdata[i])->name;
      if (!can_name_group(name))
        return qc_fail(error, QC_ERROR_UNSUPPORTED,
                       "%s: a .modelinfo file cannot hold the name of tensor '%s'", model->name,
                       name);
    }
  return TRUE;
}

static void
describe_port(GKeyFile *file, const QcValue *value, const char *direction, const char *id)
{
  g_autoptr(GString) dims = g_string_new(NULL);

  for (int axis = 0; axis < value->shape.rank; axis++)
    g_string_append_printf(dims, "%s%" G_GINT64_FORMAT, axis ? "," : "", value->shape.dims[axis]);
  g_key_file_set_string(file, value->name, "id", id ? id : value->name);
  g_key_file_set_string(file, value->name, "type", qc_dtype_name(value->dtype));
  g_key_file_set_string(file, value->name, "dims", dims->str);
  g_key_file_set_string(file, value->name, "dir", direction);
}

/* For each channel, what the pixel values 0 and 255 become. */
static void
describe_ranges(GKeyFile *file, const QcValue *input, const QcPreprocess *preprocess)
{
  const QcSettingValue *values = preprocess->values;
  g_autoptr(GString) ranges = g_string_new(NULL);
  char text[G_ASCII_DTOSTR_BUF_SIZE];

  for (int channel = 0; channel < values[QC_SETTING_CHANNELS].number; channel++)
    for (int level = 0; level <= 255; level += 255) {
      double value = input->dtype == QC_DTYPE_INT8 ? level - 128 : level;
      if (input->dtype == QC_DTYPE_FLOAT32)
        value = (value - values[QC_SETTING_MEAN].per_channel[channel]) /
                values[QC_SETTING_STD].per_channel[channel];
      g_string_append(ranges, level ? "," : channel ? ";" : "");
      g_string_append(ranges, g_ascii_formatd(text, sizeof text, "%.9g", value));
    }
  g_key_file_set_string(file, input->name, "ranges", ranges->str);
}

char *
qc_modelinfo_render(QcModel *model, GError **error)
{
  const QcGraph *graph = model->graph;
  g_autoptr(GKeyFile) file = g_key_file_new();
  g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(model, NULL, NULL);
  const char *decoder_name = decoder ? qc_tensor_decoder_get_name(decoder) : "none";

  if (!model->preprocess) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION,
                "%s: stores no preprocessing, which a .modelinfo file needs; set a preset",
                model->name);
    return NULL;
  }
  g_key_file_set_string(file, HEADER, "version", "1.0");
  g_key_file_set_string(file, HEADER, "group-id",
                        qc_model_find_tensor_id(model, decoder_name, 0).group);
  describe_port(file, graph->inputs->pdata[0], "input", NULL);
  describe_ranges(file, graph->inputs->pdata[0], model->preprocess);
  for (guint i = 0; i < graph->outputs->len; i++) {
    const QcValue *output = graph->outputs->pdata[i];
    QcTensorId id = qc_model_find_tensor_id(model, decoder_name, i);

    describe_port(file, output, "output", id.id);
    if (id.column_major)
      g_key_file_set_string(file, output->name, "dims-order", "col-major");
  }
  return g_key_file_to_data(file, NULL, NULL);
}
