/* copy-npy OUT SHAPE IN...: joins .npy files sample by sample. Unless SHAPE is "-", they are first
 * fitted to a float32 input of that shape. */
#include "data/qc-npy.h"

static gboolean
fit(QcNpyReader *reader, const char *text, GError **error)
{
  QcShape shape;

  if (g_str_equal(text, "-"))
    return TRUE;
  if (!qc_shape_parse(&shape, text, error))
    return FALSE;
  g_autoptr(QcTensorInfo) input =
      qc_tensor_info_new("x", QC_DTYPE_FLOAT32, shape.dims, shape.rank, NULL);
  qc_npy_reader_fit(reader, input);
  return TRUE;
}

static gboolean
append_file(QcNpyWriter *writer, const char *path, const char *shape, GError **error)
{
  g_autoptr(QcNpyReader) reader = qc_npy_reader_open(path, error);

  if (!reader || !fit(reader, shape, error))
    return FALSE;
  for (gint64 i = 0; i < qc_npy_reader_get_n_samples(reader); i++) {
    g_autoptr(QcTensor) sample = qc_npy_reader_read(reader, i, error);
    if (!sample)
      return FALSE;
    QcArray array = qc_tensor_array(sample);
    if (!qc_npy_writer_append(writer, &array, error))
      return FALSE;
  }
  return TRUE;
}

int
main(int argc, char **argv)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(QcNpyWriter) writer = qc_npy_writer_open(argv[1], &error);
  gboolean copied = writer != NULL;

  for (int i = 3; copied && i < argc; i++)
    copied = append_file(writer, argv[i], argv[2], &error);
  if (copied && qc_npy_writer_commit(writer, &error))
    return 0;
  g_printerr("%s\n", error->message);
  return 1;
}
