#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memmem() */
#include "targets.h"

#include "base/qc-file.h"
#include "base/qc-hash.h"
#include "data/qc-npy.h"

#include <stdio.h>

#define QCAL_HEADER_WORDS 4

static void
write_file(const char *path, gconstpointer data, gsize size)
{
  /* GLib 2.74 does not truncate a file that it overwrites in place. */
  remove(path);
  g_assert_true(g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* The workspace's network, with the statistics of a file. */
static QcModel *
load_calibrated(const char *path, GError **error)
{
  static QcModel *network;
  g_autoptr(QcStatistics) statistics = qc_statistics_load((const char *[]){path, NULL}, error);

  if (!network)
    g_assert_nonnull(network = qc_model_load("net.onnx", NULL));
  return statistics ? qc_model_with_statistics(network, statistics, error) : NULL;
}

static QcModel *
get_calibrated(void)
{
  static QcModel *model;

  if (!model)
    g_assert_nonnull(model = load_calibrated("net.qcal", NULL));
  return model;
}

static gboolean
read_model(const char *path, GError **error)
{
  g_autoptr(QcModel) model = qc_model_load(path, error);

  return model && use_model(model, error);
}

/* Without the right checksum, no change would get past the header. */
static void
seal_statistics(const char *path)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, NULL);
  gsize size, header = QCAL_HEADER_WORDS * sizeof(guint64);
  g_autofree guint64 *words = g_bytes_unref_to_data(g_steal_pointer(&bytes), &size);

  if (size < header)
    return;
  words[2] = size - header;
  words[3] = qc_hash(0, words + QCAL_HEADER_WORDS, size - header);
  write_file(path, words, size);
}

static gboolean
read_statistics(const char *path, GError **error)
{
  static const char *const methods[] = {"minmax", "percentile", "auto", "mse", "kl"};

  seal_statistics(path);
  g_autoptr(QcModel) model = load_calibrated(path, error);
  if (!model)
    return FALSE;
  g_autoptr(QcStatistics) merged = qc_statistics_merge(
      qc_model_get_statistics(model), qc_model_get_statistics(get_calibrated()), NULL);
  if (merged && !qc_statistics_save(merged, "merged.qcal", error))
    return FALSE;

  /* The number of samples chooses the options, so that the input alone decides what happens. */
  guint64 choice = qc_model_get_n_samples(model) % (G_N_ELEMENTS(methods) + 1);
  gboolean tune = choice == G_N_ELEMENTS(methods);
  g_autoptr(QcQuantizer) quantizer =
      g_object_new(QC_TYPE_QUANTIZER, "method", methods[tune ? 0 : choice], "effort",
                   tune ? QC_EFFORT_HIGH : QC_EFFORT_FAST, NULL);
  return use_quantizer(quantizer, model, error);
}

static gboolean
read_tensors(const char *path, GError **error)
{
  g_autoptr(QcNpyReader) reader = qc_npy_reader_open(path, error);

  if (!reader)
    return FALSE;
  qc_npy_reader_fit(reader, qc_model_get_input(get_calibrated(), 0));
  for (gint64 i = 0; i < qc_npy_reader_get_n_samples(reader); i++) {
    g_autoptr(QcTensor) sample = qc_npy_reader_read(reader, i, error);
    if (!sample)
      return FALSE;
  }
  return TRUE;
}

/* A list may name any file, but a finding must not depend on what else the machine has. */
static gboolean
may_leave_workspace(const char *path)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, NULL);
  const char *text = g_bytes_get_data(bytes, NULL);

  for (const char *at = text; *at; at++)
    if ((*at == '/' || *at == '\\') && (at == text || !g_ascii_isalnum(at[-1])))
      return TRUE;
  return FALSE;
}

static gboolean
read_list(const char *path, GError **error)
{
  if (may_leave_workspace(path))
    return TRUE;

  g_auto(GStrv) names = qc_class_names_load(path, NULL);
  g_autoptr(QcDataset) dataset = qc_dataset_open(path, NULL, error);
  return dataset != NULL;
}

static gboolean
read_truth(const char *location, QcTask task, GError **error)
{
  g_autoptr(QcDataset) dataset = qc_dataset_open_split(location, NULL, "val", error);

  for (guint i = 0; dataset && i < qc_dataset_get_length(dataset); i++) {
    g_autoptr(QcResults) truth = NULL;

    if (!qc_dataset_load_truth(dataset, i, task, 8, 8, &truth, error))
      return FALSE;

    g_autofree char *json = truth ? qc_results_to_json(truth, NULL) : NULL;
    g_assert_true(json || !truth);
  }
  return dataset != NULL;
}

/* ".." would lead a data.yaml through the folders above. */
static gboolean
read_annotations(const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, NULL);

  if (may_leave_workspace(path) || strstr(g_bytes_get_data(bytes, NULL), ".."))
    return TRUE;
  return read_truth(path, QC_TASK_DETECT, error);
}

static gboolean
read_labels(const char *path, GError **error)
{
  return read_truth("images", QC_TASK_DETECT, error);
}

static gboolean
read_mask(const char *path, GError **error)
{
  return read_truth("images", QC_TASK_SEGMENT, error);
}

static gboolean
read_platform(const char *path, GError **error)
{
  g_autoptr(QcQuantizer) quantizer = g_object_new(QC_TYPE_QUANTIZER, "platform", path, NULL);

  return use_quantizer(quantizer, get_calibrated(), error);
}

static gboolean
read_dumps(const char *path, GError **error)
{
  g_autofree char *report = qc_analyze_dumps(path, "float", "quant", error);

  return report != NULL;
}

static gboolean
read_ncnn_layers(const char *path, GError **error)
{
  static QcModel *quantized;
  g_autoptr(QcExporter) exporter = qc_exporter_find("ncnn-table", NULL, NULL);

  if (!quantized) {
    g_autoptr(QcQuantizer) quantizer = g_object_new(QC_TYPE_QUANTIZER, "platform", "ncnn", NULL);
    g_assert_nonnull(quantized = qc_quantizer_run(quantizer, get_calibrated(), NULL));
  }
  return qc_exporter_set_option(exporter, "param", path, error) &&
         qc_exporter_write(exporter, quantized, "export.table", NULL, error);
}

static const Target targets[] = {
    {"onnx", {"input.onnx", "weights.bin"}, read_model, TRUE},
    {"paddle", {"input.pdmodel", "input.pdiparams"}, read_model, TRUE},
    {"pir", {"input.json", "input.pdiparams", "input.yml"}, read_model, FALSE},
    {"nb", {"input.nb"}, read_model, FALSE},
    {"tflite", {"input.tflite"}, read_model, FALSE},
    {"qcal", {"input.qcal"}, read_statistics, FALSE},
    {"npy", {"input.npy"}, read_tensors, FALSE},
    {"list", {"input.txt"}, read_list, FALSE},
    {"yaml", {"input.yaml"}, read_annotations, FALSE},
    {"coco", {"input.json"}, read_annotations, FALSE},
    {"labels", {"labels/input.txt"}, read_labels, FALSE},
    {"mask", {"masks/input.png"}, read_mask, FALSE},
    {"platform", {"input.ini"}, read_platform, FALSE},
    {"dumps", {"input.json", "float/a_0", "quant/a_0"}, read_dumps, FALSE},
    {"ncnn", {"input.param"}, read_ncnn_layers, FALSE},
};

const Target *
find_target(const char *name)
{
  for (gsize i = 0; i < G_N_ELEMENTS(targets); i++)
    if (g_strcmp0(name, targets[i].name) == 0)
      return &targets[i];
  fputs("The targets are:", stderr);
  for (gsize i = 0; i < G_N_ELEMENTS(targets); i++)
    fprintf(stderr, " %s", targets[i].name);
  fputs("\n", stderr);
  exit(2);
}

gsize
measure_first_file(const guint8 *data, gsize size)
{
  const guint8 *end = size ? memmem(data, size, FILE_SEPARATOR, strlen(FILE_SEPARATOR)) : NULL;

  return end ? (gsize)(end - data) : size;
}

GError *
try_input(const Target *target, const guint8 *data, gsize size)
{
  GError *error = NULL;

  g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
  for (const char *const *file = target->files; *file; file++) {
    gsize length = file[1] ? measure_first_file(data, size) : size;
    gsize step = MIN(length + strlen(FILE_SEPARATOR), size);
    write_file(*file, data, length);
    data += step;
    size -= step;
  }
  gboolean taken = target->read(target->files[0], &error);
  g_assert_true(taken ? !error : error && *error->message);
  return error;
}
