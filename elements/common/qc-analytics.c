#include "common/qc-analytics.h"

#ifdef QC_HAVE_ANALYTICS
#include <gst/analytics/analytics.h>

static GstAnalyticsRelationMeta *
ensure_meta(GstBuffer *frame)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(frame);

  return meta ? meta : gst_buffer_add_analytics_relation_meta(frame);
}

/* As in DL Streamer, a region and its object have the same id. */
static gboolean
are_the_same(const GstAnalyticsODMtd *object, const QcRegion *region)
{
  return region && region->id == (int)object->id &&
         region->roi_type == gst_analytics_od_mtd_get_obj_type(object);
}

/* DL Streamer finds an object's classes by CONTAIN and its parent by IS_PART_OF. */
static void
relate(GstAnalyticsRelationMeta *meta, const QcRegion *parent, guint child, int other_relations)
{
  GstAnalyticsODMtd outer;

  if (!parent || parent->id < 0 || (gsize)parent->id >= gst_analytics_relation_get_length(meta) ||
      !gst_analytics_relation_meta_get_od_mtd(meta, parent->id, &outer) ||
      !are_the_same(&outer, parent))
    return;
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_CONTAIN | other_relations,
                                           outer.id, child);
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_IS_PART_OF, child,
                                           outer.id);
}

int
qc_analytics_add_object(GstBuffer *frame, const char *label, double confidence,
                        GstVideoRectangle box, const QcRegion *parent)
{
  GstAnalyticsRelationMeta *meta = ensure_meta(frame);
  GstAnalyticsODMtd added;

  if (!gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string(label), box.x, box.y, box.w,
                                              box.h, (float)confidence, &added))
    return -1;
  relate(meta, parent, added.id, GST_ANALYTICS_REL_TYPE_NONE);
  return (int)added.id;
}

int
qc_analytics_add_class(GstBuffer *frame, const char *label, double confidence,
                       const QcRegion *parent)
{
  GstAnalyticsRelationMeta *meta = ensure_meta(frame);
  GstAnalyticsClsMtd added;

  if (!gst_analytics_relation_meta_add_one_cls_mtd(meta, (float)confidence,
                                                   g_quark_from_string(label), &added))
    return -1;
  /* GStreamer's own overlay looks for this relation. */
  relate(meta, parent, added.id, GST_ANALYTICS_REL_TYPE_RELATE_TO);
  return (int)added.id;
}

static void
add_parameters(QcRegion *region, const char *name, GQuark label, float confidence)
{
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new(name, "label", G_TYPE_STRING, g_quark_to_string(label),
                                "confidence", G_TYPE_DOUBLE, (double)confidence, NULL));
}

static void
add_best_class(QcRegion *region, const GstAnalyticsClsMtd *classes)
{
  if (gst_analytics_cls_mtd_get_length(classes) > 0)
    add_parameters(region, "classification", gst_analytics_cls_mtd_get_quark(classes, 0),
                   gst_analytics_cls_mtd_get_level(classes, 0));
}

static void
add_frame_class(GstBuffer *frame, GstAnalyticsRelationMeta *meta, const GPtrArray *regions,
                const GstVideoInfo *info)
{
  GstAnalyticsMtd found;
  gpointer objects = NULL, classes = NULL;

  for (guint i = 0; i < regions->len; i++)
    if (gst_video_region_of_interest_meta_get_param(regions->pdata[i], "classification"))
      return;
  if (gst_analytics_relation_meta_iterate(meta, &objects, gst_analytics_od_mtd_get_mtd_type(),
                                          &found))
    return;
  while (gst_analytics_relation_meta_iterate(meta, &classes, gst_analytics_cls_mtd_get_mtd_type(),
                                             &found))
    add_best_class(qc_frame_ensure_whole_region(frame, info, (int)found.id), &found);
}

static void
add_region(GstBuffer *frame, GstAnalyticsRelationMeta *meta, const GstAnalyticsODMtd *object)
{
  GQuark type = gst_analytics_od_mtd_get_obj_type(object);
  GstAnalyticsClsMtd classes;
  gpointer state = NULL;
  int x, y, width, height;
  float confidence;

  if (!gst_analytics_od_mtd_get_location(object, &x, &y, &width, &height, &confidence))
    return;

  /* A region cannot start outside the frame. */
  GstVideoRectangle box = {MAX(x, 0), MAX(y, 0), MAX(width + MIN(x, 0), 0),
                           MAX(height + MIN(y, 0), 0)};
  QcRegion *region =
      qc_frame_add_region(frame, g_quark_to_string(type), box, (int)object->id, NULL);
  add_parameters(region, "detection", type, confidence);
  while (gst_analytics_relation_meta_get_direct_related(
      meta, object->id, GST_ANALYTICS_REL_TYPE_RELATE_TO | GST_ANALYTICS_REL_TYPE_CONTAIN,
      gst_analytics_cls_mtd_get_mtd_type(), &state, &classes))
    add_best_class(region, &classes);
}

/* An element that writes both kinds of meta may number them apart, so the box counts too. */
static gboolean
has_region(const GPtrArray *regions, const GstAnalyticsODMtd *object)
{
  int x = 0, y = 0, width = 0, height = 0;
  float confidence;

  gst_analytics_od_mtd_get_location(object, &x, &y, &width, &height, &confidence);
  for (guint i = 0; i < regions->len; i++) {
    const QcRegion *region = regions->pdata[i];
    gboolean same_box = region->x == (guint)x && region->y == (guint)y &&
                        region->w == (guint)width && region->h == (guint)height;
    if (same_box || are_the_same(object, region))
      return TRUE;
  }
  return FALSE;
}

void
qc_analytics_add_missing_regions(GstBuffer *frame, const GstVideoInfo *info)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(frame);
  g_autoptr(GPtrArray) regions = qc_frame_list_regions(frame, NULL);
  GstAnalyticsODMtd object;
  gpointer state = NULL;

  if (!meta)
    return;
  while (gst_analytics_relation_meta_iterate(meta, &state, gst_analytics_od_mtd_get_mtd_type(),
                                             &object))
    if (!has_region(regions, &object))
      add_region(frame, meta, &object);
  if (info)
    add_frame_class(frame, meta, regions, info);
}

#else

int
qc_analytics_add_object(GstBuffer *frame, const char *label, double confidence,
                        GstVideoRectangle box, const QcRegion *parent)
{
  return -1;
}

int
qc_analytics_add_class(GstBuffer *frame, const char *label, double confidence,
                       const QcRegion *parent)
{
  return -1;
}

void
qc_analytics_add_missing_regions(GstBuffer *frame, const GstVideoInfo *info)
{
}

#endif
