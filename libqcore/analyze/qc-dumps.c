/* The figures of MNN's analyzeQuantErrors.py. They are printed to eight decimals, so the sums are
 * taken in double and in plain order, as there. */
#include "analyze/qc-dumps.h"

#include "analyze/qc-dumps-private.h"
#include "base/qc-error.h"
#include "base/qc-file.h"
#include "experiment/qc-metrics.h"
#include "model/qc-json.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <math.h>

/* For the largest double with six decimals. */
#define LONGEST_NUMBER 320

typedef struct {
  const char *normal, *quant;
  char *staging; /* becomes the -dequant folder once all is well */
  JsonBuilder *json;
  GPtrArray *warnings;
  guint n_compared, n_missing, n_fractional;
  const char *first_missing;
} Job;

/* Dequantizes in place, and reports how many values lie at the limits. */
static void
dequantize(Job *job, const QcDumpEntry *entry, GArray *values)
{
  guint plane = values->len / entry->scales->len, nonzero = 0, at_max = 0, at_min = 0;
  gboolean fractional = FALSE;

  for (guint i = 0; i < values->len; i++) {
    double *value = &g_array_index(values, double, i);
    double zero = g_array_index(entry->zero_points, double, i / plane);
    nonzero += *value != zero;
    at_max += *value != zero && *value == entry->max;
    at_min += *value != zero && *value == entry->min;
    fractional |= *value != floor(*value);
    *value = (*value - zero) * g_array_index(entry->scales, double, i / plane);
  }
  qc_json_set_number(job->json, "max_rate", qc_ratio(at_max, nonzero) * 100);
  qc_json_set_number(job->json, "min_rate", qc_ratio(at_min, nonzero) * 100);
  if (fractional && job->n_fractional++ == 0)
    g_ptr_array_add(
        job->warnings,
        g_strdup_printf("%s/%s holds fractions, not quantized values; if it is dequantized "
                        "already, its scale is applied twice",
                        job->quant, entry->file));
}

static gboolean
set_distances(JsonBuilder *json, const double *ours, const double *theirs, guint count)
{
  QcSums sums = {0};
  double product = 0, normalized = 0;

  for (guint i = 0; i < count; i++) {
    qc_sums_add_one(&sums, ours[i], theirs[i]);
    product += ours[i] * theirs[i];
  }
  double a = sqrt(sums.reference), b = sqrt(sums.quantized);
  for (guint i = 0; i < count; i++) {
    double difference = qc_ratio(ours[i], a) - qc_ratio(theirs[i], b);
    normalized += difference * difference;
  }
  qc_json_set_number(json, "float_norm", a);
  qc_json_set_number(json, "quantized_norm", b);
  qc_json_set_number(json, "cosine_distance", a * b > 0 ? 1 - product / (a * b) : a != b);
  qc_json_set_number(json, "normalized_distance", sqrt(normalized));
  qc_json_set_number(json, "distance", sqrt(sums.error));
  return isfinite(sums.reference + sums.quantized + sums.error);
}

static gboolean
write_reals(const Job *job, const char *file, const GArray *reals, guint width, GError **error)
{
  g_autofree char *path = g_build_filename(job->staging, file, NULL);
  g_autoptr(GString) text = g_string_new(NULL);

  for (guint i = 0; i < reals->len; i++) {
    char number[LONGEST_NUMBER];
    gsize length =
        strlen(g_ascii_formatd(number, sizeof number, "%f", g_array_index(reals, double, i)));
    while (number[length - 1] == '0')
      length--;
    if (i > 0)
      g_string_append_c(text, i % width == 0 ? '\n' : '\t');
    g_string_append_len(text, number, length - (number[length - 1] == '.'));
  }
  return qc_file_write(path, text->str, text->len, error);
}

static gboolean
is_dumped(const Job *job, const char *file)
{
  g_autofree char *normal = g_build_filename(job->normal, file, NULL);
  g_autofree char *quant = g_build_filename(job->quant, file, NULL);

  return g_file_test(normal, G_FILE_TEST_EXISTS) && g_file_test(quant, G_FILE_TEST_EXISTS);
}

static gboolean
compare(Job *job, QcDumpEntry *entry, GError **error)
{
  if (!is_dumped(job, entry->file) && is_dumped(job, entry->trimmed_file)) {
    g_free(entry->file);
    entry->file = g_strdup(entry->trimmed_file);
  }
  if (!is_dumped(job, entry->file)) {
    if (job->n_missing++ == 0)
      job->first_missing = entry->file;
    return TRUE;
  }

  g_autofree char *normal = g_build_filename(job->normal, entry->file, NULL);
  g_autofree char *quant = g_build_filename(job->quant, entry->file, NULL);
  guint width, unused;
  g_autoptr(GArray) ours = qc_dump_read_tensor(normal, &width, error);
  g_autoptr(GArray) theirs = ours ? qc_dump_read_tensor(quant, &unused, error) : NULL;
  if (!theirs)
    return FALSE;
  if (ours->len != theirs->len)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s has %u values, but %s has %u", normal, ours->len,
                   quant, theirs->len);
  if (theirs->len % entry->scales->len != 0)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s: its %u values cannot be shared among %u scales",
                   quant, theirs->len, entry->scales->len);

  job->n_compared++;
  json_builder_begin_object(job->json);
  qc_json_set_text(job->json, "name", entry->file);
  dequantize(job, entry, theirs);
  if (!set_distances(job->json, (double *)ours->data, (double *)theirs->data, ours->len))
    return qc_fail(error, QC_ERROR_LIMIT, "%s: its values are too large to compare", entry->file);
  json_builder_end_object(job->json);
  return write_reals(job, entry->file, theirs, width, error);
}

/* For a folder of files. */
static gboolean
remove_folder(const char *folder)
{
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);

  for (const char *name; dir && (name = g_dir_read_name(dir));) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_unlink(path);
  }
  return g_rmdir(folder) == 0 || errno == ENOENT;
}

/* The folder is replaced, so it must look like an earlier result and hold none of the input. */
static gboolean
check_replaceable(const char *folder, const char *scale_file, const char *normal, GError **error)
{
  g_autofree char *scales_folder = g_path_get_dirname(scale_file);
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  const char *cause = NULL;

  if (qc_file_is_same(folder, normal) || qc_file_is_same(folder, scales_folder))
    cause = "it holds an input";
  else if (g_file_test(folder, G_FILE_TEST_IS_SYMLINK) ||
           (!dir && g_file_test(folder, G_FILE_TEST_EXISTS)))
    cause = "it is not a plain folder";
  for (const char *name; !cause && dir && (name = g_dir_read_name(dir));) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
      cause = "it holds other folders";
  }
  if (cause)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s: is not replaced, since %s; move it", folder,
                   cause);
  return TRUE;
}

static gboolean
check_folder(const char *path, GError **error)
{
  if (!g_file_test(path, G_FILE_TEST_IS_DIR))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: is not a folder", path);
  return TRUE;
}

static gboolean
compare_all(Job *job, const GArray *entries, const char *scale_file, GError **error)
{
  qc_json_begin_array(job->json, "tensors");
  for (guint i = 0; i < entries->len; i++)
    if (!compare(job, &g_array_index(entries, QcDumpEntry, i), error))
      return FALSE;
  json_builder_end_array(job->json);
  if (entries->len == 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: no op has \"outputs\" with \"scales\"",
                   scale_file);
  if (job->n_compared == 0)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "none of the dumps that %s names, such as '%s', is in both %s and %s",
                   scale_file, g_array_index(entries, QcDumpEntry, 0).file, job->normal,
                   job->quant);

  if (job->n_missing > 0)
    g_ptr_array_add(job->warnings,
                    g_strdup_printf("%u of the dumps that %s names, such as '%s', are not in both "
                                    "%s and %s",
                                    job->n_missing, scale_file, job->first_missing, job->normal,
                                    job->quant));
  qc_json_set_int(job->json, "missing", job->n_missing);
  qc_json_begin_array(job->json, "warnings");
  for (guint i = 0; i < job->warnings->len; i++)
    qc_json_add_text(job->json, job->warnings->pdata[i]);
  json_builder_end_array(job->json);
  return TRUE;
}

/* Beside the folder, however its name is typed: "quant/" and "." too. */
static char *
name_result(const char *quant_output)
{
  g_autoptr(GString) name = g_string_new(quant_output);
  g_autofree char *last = g_path_get_basename(quant_output);

  if (g_str_equal(last, ".") || g_str_equal(last, "..")) {
    g_autofree char *whole = g_canonicalize_filename(quant_output, NULL);
    g_string_assign(name, whole);
  }
  while (name->len > 1 && name->str[name->len - 1] == G_DIR_SEPARATOR)
    g_string_truncate(name, name->len - 1);
  return g_strconcat(name->str, "-dequant", NULL);
}

/**
 * qc_analyze_dumps:
 * @scale_file: (type filename): the JSON that MNN's quantizer writes
 * @normal_output: (type filename): a folder of the float model's tensors, as text
 * @quant_output: (type filename): a folder of the quantized model's integers
 * @error: return location for an error
 *
 * Compares the tensors that both folders have. It also replaces the folder named like
 * @quant_output and "-dequant" with their dequantized values.
 *
 * Returns: (transfer full): one JSON object, as docs/analysis.md describes it
 */
char *
qc_analyze_dumps(const char *scale_file, const char *normal_output, const char *quant_output,
                 GError **error)
{
  g_return_val_if_fail(scale_file && normal_output && quant_output, NULL);

  g_autoptr(GArray) entries = qc_dump_read_scales(scale_file, error);
  g_autofree char *result = name_result(quant_output);
  g_autofree char *staging = g_strconcat(result, ".XXXXXX", NULL);
  if (!entries || !check_folder(normal_output, error) || !check_folder(quant_output, error) ||
      !check_replaceable(result, scale_file, normal_output, error))
    return NULL;
  if (!g_mkdtemp_full(staging, 0777)) {
    qc_fail_on_folder(result, errno, error);
    return NULL;
  }

  g_autoptr(JsonBuilder) json = json_builder_new();
  g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
  Job job = {.normal = normal_output,
             .quant = quant_output,
             .staging = staging,
             .json = json,
             .warnings = warnings};
  json_builder_begin_object(json);
  gboolean done = compare_all(&job, entries, scale_file, error);
  if (done && (!remove_folder(result) || g_rename(staging, result) != 0))
    done = qc_fail_on_folder(result, errno, error);
  if (!done) {
    remove_folder(staging);
    return NULL;
  }
  qc_json_set_text(json, "output", result);
  json_builder_end_object(json);
  return qc_json_to_text(json, FALSE);
}
