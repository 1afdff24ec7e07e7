#include "common/qc-regions.h"

#include <math.h>

#ifdef QC_HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

typedef GstVideoRegionOfInterestMeta Region;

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
    if (!types || !*types || is_listed(types, ((Region *)meta)->roi_type))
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
    highest = MAX(highest, ((Region *)regions->pdata[i])->id);
  return MIN(highest, G_MAXINT - 1) + 1;
}

static Region *
add_region(GstBuffer *frame, const char *type, QcBox box, const Region *parent)
{
  guint x = (guint)floor(box.left), y = (guint)floor(box.top);
  int id = find_free_id(frame);
  Region *region = gst_buffer_add_video_region_of_interest_meta(
      frame, type, x, y, (guint)ceil(box.right) - x, (guint)ceil(box.bottom) - y);

  region->id = id;
  region->parent_id = parent ? parent->id : -1;
  return region;
}

/* Several classifiers share one. */
static Region *
ensure_whole_frame(GstBuffer *frame, QcBox box)
{
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, QC_WHOLE_FRAME);

  return regions->len ? regions->pdata[0] : add_region(frame, QC_WHOLE_FRAME, box, NULL);
}

#ifdef QC_HAVE_ANALYTICS
static gboolean
find_object(GstAnalyticsRelationMeta *meta, const Region *region, GstAnalyticsODMtd *object)
{
  gpointer state = NULL;
  int x, y, w, h;
  float confidence;

  while (gst_analytics_relation_meta_iterate(meta, &state, gst_analytics_od_mtd_get_mtd_type(),
                                             object))
    if (gst_analytics_od_mtd_get_location(object, &x, &y, &w, &h, &confidence) &&
        (guint)x == region->x && (guint)y == region->y && (guint)w == region->w &&
        (guint)h == region->h)
      return TRUE;
  return FALSE;
}

static void
add_analytics(GstBuffer *frame, const Region *region, const Region *parent,
              const QcPrediction *prediction, GQuark label)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(frame);
  GstAnalyticsMtd outer, added;

  meta = meta ? meta : gst_buffer_add_analytics_relation_meta(frame);
  gboolean related = parent && find_object(meta, parent, &outer);
  gboolean done =
      prediction->has_box
          ? gst_analytics_relation_meta_add_od_mtd(meta, label, region->x, region->y, region->w,
                                                   region->h, prediction->confidence, &added)
          : gst_analytics_relation_meta_add_one_cls_mtd(meta, prediction->confidence, label,
                                                        &added);
  if (done && related)
    gst_analytics_relation_meta_set_relation(meta,
                                             prediction->has_box ? GST_ANALYTICS_REL_TYPE_CONTAIN
                                                                 : GST_ANALYTICS_REL_TYPE_RELATE_TO,
                                             outer.id, added.id);
}
#endif

GstStructure *
qc_frame_add_prediction(GstBuffer *frame, const GstVideoInfo *info, Region *parent,
                        const QcPrediction *prediction, guint generation)
{
  g_autofree char *label =
      prediction->label ? g_strdup(prediction->label) : g_strdup_printf("%d", prediction->class_id);
  QcBox box = prediction->box;
  Region *region = prediction->has_box ? add_region(frame, label, box, parent)
                   : parent            ? parent
                                       : ensure_whole_frame(frame, box);
  GstStructure *fields = gst_structure_new(
      prediction->has_box ? "detection" : "classification", "label", G_TYPE_STRING, label,
      "label_id", G_TYPE_INT, prediction->class_id, "confidence", G_TYPE_DOUBLE,
      prediction->confidence, "generation", G_TYPE_UINT, generation, NULL);

  if (prediction->has_box)
    gst_structure_set(fields, "x_min", G_TYPE_DOUBLE, box.left / info->width, "x_max",
                      G_TYPE_DOUBLE, box.right / info->width, "y_min", G_TYPE_DOUBLE,
                      box.top / info->height, "y_max", G_TYPE_DOUBLE, box.bottom / info->height,
                      NULL);
  gst_video_region_of_interest_meta_add_param(region, gst_structure_copy(fields));
#ifdef QC_HAVE_ANALYTICS
  add_analytics(frame, region, parent, prediction, g_quark_from_string(label));
#endif
  gst_structure_set(fields, "region_id", G_TYPE_INT, region->id, "x", G_TYPE_UINT, region->x, "y",
                    G_TYPE_UINT, region->y, "w", G_TYPE_UINT, region->w, "h", G_TYPE_UINT,
                    region->h, NULL);
  return fields;
}
