/**
 * SECTION:element-qimagesrc
 * @title: qimagesrc
 *
 * Reads the image files of a dataset, one to a buffer, each with its path and label. At
 * the start it posts `qcore-dataset`, with the number of `images` and how many are `labelled`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qimagesrc location=photos ! qimagedec ! fakesink
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-source.h"
#include "data/qc-dataset.h"

GST_DEBUG_CATEGORY_STATIC(qimagesrc_debug);
#define GST_CAT_DEFAULT qimagesrc_debug

G_DECLARE_FINAL_TYPE(QcImageSrc, qc_image_src, QC, IMAGE_SRC, QcSource)

struct _QcImageSrc {
  QcSource parent;
  char *location, *root, *split, *shard;
  gboolean shuffle;
  guint seed;

  QcDataset *dataset;
};

G_DEFINE_FINAL_TYPE(QcImageSrc, qc_image_src, QC_TYPE_SOURCE)
GST_ELEMENT_REGISTER_DEFINE(qimagesrc, "qimagesrc", GST_RANK_NONE, qc_image_src_get_type())

static QcDataset *
open_all(char **locations, const char *root, const char *split, GError **error)
{
  g_autoptr(QcDataset) all = qc_dataset_open_split(locations[0], root, split, error);

  for (guint i = 1; all && locations[i]; i++) {
    g_autoptr(QcDataset) next = qc_dataset_open_split(locations[i], root, split, error);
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

  if (!qc_element_require(self, "location", self->location, error))
    return FALSE;

  g_auto(GStrv) locations = qc_gst_paths_split(self->location);
  self->dataset = open_all(locations, self->root, self->split, error);
  if (!self->dataset || !protect_files(self, locations, error) ||
      (self->shard && !qc_dataset_shard(self->dataset, self->shard, error)))
    return FALSE;
  if (self->shuffle)
    qc_dataset_shuffle(self->dataset, self->seed);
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

  GST_DEBUG_OBJECT(source, "read %s", qc_dataset_get_path(dataset, index));
  if (cause)
    qc_gst_buffer_set_read_error(buffer, cause);
  qc_gst_buffer_set_sample(buffer, qc_dataset_get_path(dataset, index), index,
                           qc_dataset_get_label(dataset, index));
  qc_gst_buffer_set_dataset(buffer, dataset);
  return buffer;
}

static void
qc_image_src_class_init(QcImageSrcClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qimagesrc_debug, "qimagesrc", 0, "qimagesrc");
  qc_element_class_describe(klass, "Image dataset source", "Source/File",
                            "Reads image files, with their labels, from a folder or a list");
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_IMAGE_CAPS);
  qc_element_class_add_string(
      klass, offsetof(QcImageSrc, location), "location", "Location",
      "A folder, a list file, an image, a data.yaml or COCO's JSON; or several, with commas");
  qc_element_class_add_string(klass, offsetof(QcImageSrc, root), "root", "Root",
                              "Where a list's relative paths start; by default, its folder");
  qc_element_class_add_string(klass, offsetof(QcImageSrc, split), "split", "Split",
                              "Which part of a data.yaml to read: train to calibrate, which is the "
                              "default, or val to measure");
  qc_element_class_add_string(klass, offsetof(QcImageSrc, shard), "shard", "Shard",
                              "Reads one part, such as 1/8 to 8/8");
  qc_element_class_add_field(
      klass, offsetof(QcImageSrc, shuffle),
      g_param_spec_boolean("shuffle", "Shuffle", "Reads in a random order", FALSE, QC_PARAM_READY));
  qc_element_class_add_field(klass, offsetof(QcImageSrc, seed),
                             g_param_spec_uint("seed", "Seed", "Fixes the random order", 0,
                                               G_MAXUINT32, 0, QC_PARAM_READY));
  QC_SOURCE_CLASS(klass)->start = start;
  QC_SOURCE_CLASS(klass)->stop = stop;
  QC_SOURCE_CLASS(klass)->read = read_file;
}

static void
qc_image_src_init(QcImageSrc *self)
{
}
