#include "qc-elements.h"

#include "image/qc-dataset.h"

struct _QcImageSrc {
  QcSource parent;
  QcDataset *dataset;
};

G_DEFINE_FINAL_TYPE(QcImageSrc, qc_image_src, QC_TYPE_SOURCE)

static QcDataset *
open_all(char **locations, const char *root, GError **error)
{
  g_autoptr(QcDataset) all = qc_dataset_open(locations[0], root, error);

  for (guint i = 1; all && locations[i]; i++) {
    g_autoptr(QcDataset) next = qc_dataset_open(locations[i], root, error);
    if (!next)
      return NULL;
    qc_dataset_append(all, next);
  }
  return g_steal_pointer(&all);
}

static gboolean
protect_files(QcImageSrc *self, char **locations, GError **error)
{
  g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(0, NULL, TRUE);

  for (guint i = 0; locations[i]; i++)
    g_ptr_array_add(paths, locations[i]);
  for (guint i = 0; i < qc_dataset_get_length(self->dataset); i++)
    g_ptr_array_add(paths, (gpointer)qc_dataset_get_path(self->dataset, i));
  return qc_gst_pad_protect_inputs(GST_BASE_SRC_PAD(self), (const char **)paths->pdata, error);
}

static void
post_counts(QcImageSrc *self)
{
  guint images = qc_dataset_get_length(self->dataset), labelled = 0;

  for (guint i = 0; i < images; i++)
    labelled += qc_dataset_get_label(self->dataset, i) != QC_NO_LABEL;
  qc_element_post(self, "qcore-dataset", "images", G_TYPE_UINT, images, "labelled", G_TYPE_UINT,
                  labelled, NULL);
}

static gboolean
start(QcSource *source, guint64 *length, GError **error)
{
  QcImageSrc *self = QC_IMAGE_SRC(source);
  g_autofree char *location = qc_element_require(self, "location", error);
  g_autofree char *root = NULL, *shard = NULL;
  gboolean shuffle;
  guint seed;

  if (!location)
    return FALSE;
  g_object_get(self, "root", &root, "shard", &shard, "shuffle", &shuffle, "seed", &seed, NULL);

  g_auto(GStrv) locations = qc_gst_paths_split(location);
  self->dataset = open_all(locations, root, error);
  if (!self->dataset || !protect_files(self, locations, error) ||
      (shard && !qc_dataset_shard(self->dataset, shard, error)))
    return FALSE;
  if (shuffle)
    qc_dataset_shuffle(self->dataset, seed);
  *length = qc_dataset_get_length(self->dataset);
  post_counts(self);
  return TRUE;
}

static void
stop(QcSource *source)
{
  g_clear_object(&QC_IMAGE_SRC(source)->dataset);
}

static GstBuffer *
read_file(QcSource *source, guint64 index, GError **error)
{
  QcDataset *dataset = QC_IMAGE_SRC(source)->dataset;
  g_autoptr(GError) cause = NULL;
  g_autoptr(GBytes) bytes = qc_dataset_read(dataset, index, &cause);
  GstBuffer *buffer =
      bytes && g_bytes_get_size(bytes) > 0 ? gst_buffer_new_wrapped_bytes(bytes) : gst_buffer_new();

  if (cause)
    qc_gst_buffer_set_read_error(buffer, cause);
  qc_gst_buffer_set_sample(buffer, qc_dataset_get_path(dataset, index), index,
                           qc_dataset_get_label(dataset, index));
  return buffer;
}

static void
qc_image_src_class_init(QcImageSrcClass *klass)
{
  qc_element_class_describe(klass, "Image dataset source", "Source/File",
                            "Reads image files, with their labels, from a folder or a list");
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_IMAGE_CAPS);
  qc_element_class_add_string(klass, "location", "Location",
                              "A folder, a list file or an image; or several, with commas");
  qc_element_class_add_string(klass, "root", "Root",
                              "Where a list's relative paths start; by default, its folder");
  qc_element_class_add_string(klass, "shard", "Shard", "Reads one part, such as 1/8 to 8/8");
  qc_element_class_add_property(
      klass,
      g_param_spec_boolean("shuffle", "Shuffle", "Reads in a random order", FALSE, QC_PARAM_FLAGS));
  qc_element_class_add_property(klass, g_param_spec_uint("seed", "Seed", "Fixes the random order",
                                                         0, G_MAXUINT32, 0, QC_PARAM_FLAGS));
  QC_SOURCE_CLASS(klass)->start = start;
  QC_SOURCE_CLASS(klass)->stop = stop;
  QC_SOURCE_CLASS(klass)->read = read_file;
}

static void
qc_image_src_init(QcImageSrc *self)
{
}
