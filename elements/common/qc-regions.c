#include "common/qc-regions.h"

#define PARAMETERS_META "QcRegionParametersMeta"

static gboolean
is_listed(const char *types, GQuark type)
{
  g_auto(GStrv) names = g_strsplit(types, ",", -1);

  for (char **name = names; *name; name++)
    if (g_strcmp0(g_strstrip(*name), g_quark_to_string(type)) == 0)
      return TRUE;
  return FALSE;
}

GPtrArray *
qc_frame_list_regions(GstBuffer *frame, const char *types)
{
  GPtrArray *regions = g_ptr_array_new();
  gpointer state = NULL;

  for (GstMeta *meta; (meta = gst_buffer_iterate_meta_filtered(
                           frame, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));)
    if (!types || !*types || is_listed(types, ((QcRegion *)meta)->roi_type))
      g_ptr_array_add(regions, meta);
  return regions;
}

void
qc_query_refuse_crop_meta(GstQuery *query)
{
  guint index;

  while (gst_query_find_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, &index))
    gst_query_remove_nth_allocation_meta(query, index);
}

static int
find_free_id(GstBuffer *frame)
{
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, NULL);
  int highest = 0;

  for (guint i = 0; i < regions->len; i++)
    highest = MAX(highest, ((QcRegion *)regions->pdata[i])->id);
  return MIN(highest, G_MAXINT - 1) + 1;
}

QcRegion *
qc_frame_add_region(GstBuffer *frame, const char *type, GstVideoRectangle box, int id,
                    const QcRegion *parent)
{
  if (id < 0 || gst_buffer_get_video_region_of_interest_meta_id(frame, id))
    id = find_free_id(frame);

  QcRegion *region =
      gst_buffer_add_video_region_of_interest_meta(frame, type, box.x, box.y, box.w, box.h);
  region->id = id;
  region->parent_id = parent ? parent->id : -1;
  return region;
}

QcRegion *
qc_frame_ensure_whole_region(GstBuffer *frame, const GstVideoInfo *info, int id)
{
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, QC_WHOLE_FRAME);
  GstVideoRectangle all = {.w = info->width, .h = info->height};

  return regions->len ? regions->pdata[0]
                      : qc_frame_add_region(frame, QC_WHOLE_FRAME, all, id, NULL);
}

/* Metas are transformed in order, so the regions ahead of this one are in `output` already. */
static gboolean
restore_parameters(GstBuffer *output, GstCustomMeta *meta, GstBuffer *input, GQuark type,
                   gpointer data, gpointer user_data)
{
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(input, NULL);

  for (guint i = 0; i < regions->len; i++) {
    const QcRegion *original = regions->pdata[i];
    QcRegion *copy = gst_buffer_get_video_region_of_interest_meta_id(output, original->id);

    if (!copy || copy->params || copy->roi_type != original->roi_type)
      continue;
    for (const GList *link = original->params; link; link = link->next)
      gst_video_region_of_interest_meta_add_param(copy, gst_structure_copy(link->data));
  }
  return gst_buffer_add_custom_meta(output, PARAMETERS_META) != NULL;
}

void
qc_frame_protect_regions(GstBuffer *frame)
{
  static const char *no_tags[] = {NULL};
  static gsize registered;

  if (g_once_init_enter(&registered)) {
    gst_meta_register_custom(PARAMETERS_META, no_tags, restore_parameters, NULL, NULL);
    g_once_init_leave(&registered, 1);
  }

  GstCustomMeta *earlier = gst_buffer_get_custom_meta(frame, PARAMETERS_META);
  if (earlier)
    gst_buffer_remove_meta(frame, &earlier->meta);
  gst_buffer_add_custom_meta(frame, PARAMETERS_META);
}

GArray *
qc_result_fields_get_numbers(const GstStructure *fields, const char *name, const char *axes,
                             const GstVideoInfo *frame)
{
  const GValue *array = gst_structure_get_value(fields, name);
  int width = frame->width, height = frame->height;

  if (!GST_VALUE_HOLDS_ARRAY(array))
    return NULL;
  gst_structure_get_int(fields, "frame_width", &width);
  gst_structure_get_int(fields, "frame_height", &height);

  g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(double));
  for (guint i = 0; i < gst_value_array_get_size(array); i++) {
    const GValue *item = gst_value_array_get_value(array, i);
    if (!G_VALUE_HOLDS_DOUBLE(item))
      return NULL;

    double number = g_value_get_double(item);
    char axis = axes[i % strlen(axes)];
    if (axis == 'x')
      number *= (double)frame->width / width;
    else if (axis == 'y')
      number *= (double)frame->height / height;
    g_array_append_val(numbers, number);
  }
  return g_steal_pointer(&numbers);
}
