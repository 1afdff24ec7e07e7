#include "common/qc-drawing.h"

#include <math.h>

#include "results/qc-result.h"

#define MASK_OPACITY 0x70
#define LEAST_KEYPOINT_SCORE 0.5
#define COCO_KEYPOINTS 17

typedef struct {
  GstVideoFrame *frame;
  PangoLayout *layout;
  QcDrawingStyle style;
  guint32 colour;
} Pen;

/* A transparent picture over a part of the frame. Its context draws in the frame's coordinates. */
typedef struct {
  GstVideoRectangle area;
  cairo_surface_t *surface;
  cairo_t *cairo;
} Layer;

typedef struct {
  double x, y, score;
} Keypoint;

/* Light enough for black text. */
static const guint32 palette[] = {0x5ce65c, 0xffd23f, 0x5cc8ff, 0xff8c69,
                                  0xd9a0ff, 0x4ee6c8, 0xff9ecb, 0xc8e65c};

/* The face, the arms, the trunk and the legs, by COCO's numbers of a person's keypoints. */
static const guint8 limbs[][2] = {{0, 1},   {0, 2},   {1, 3},   {2, 4},  {5, 7},  {7, 9},
                                  {6, 8},   {8, 10},  {5, 6},   {5, 11}, {6, 12}, {11, 12},
                                  {11, 13}, {13, 15}, {12, 14}, {14, 16}};

static Layer
begin_layer(const Pen *pen, GstVideoRectangle area)
{
  Layer layer = {.area = area};

  layer.surface = cairo_image_surface_create(CAIRO_FORMAT_ARGB32, area.w, area.h);
  layer.cairo = cairo_create(layer.surface);
  cairo_translate(layer.cairo, -area.x, -area.y);
  cairo_set_line_width(layer.cairo, pen->style.line_width);
  cairo_set_source_rgb(layer.cairo, (pen->colour >> 16) / 255.0, (pen->colour >> 8 & 0xff) / 255.0,
                       (pen->colour & 0xff) / 255.0);
  return layer;
}

/* Blends the layer into the frame, and frees it. */
static void
end_layer(const Pen *pen, Layer *layer)
{
  const GstVideoRectangle *area = &layer->area;

  cairo_destroy(layer->cairo);
  cairo_surface_flush(layer->surface);

  guint8 *pixels = cairo_image_surface_get_data(layer->surface);
  gsize size = (gsize)4 * area->w * area->h;
  if (pixels && size > 0) {
    g_autoptr(GstBuffer) buffer = gst_buffer_new_wrapped_full(0, pixels, size, 0, size, NULL, NULL);
    gst_buffer_add_video_meta(buffer, GST_VIDEO_FRAME_FLAG_NONE,
                              GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_RGB, area->w, area->h);

    g_autoptr(GstVideoOverlayRectangle) rectangle =
        gst_video_overlay_rectangle_new_raw(buffer, area->x, area->y, area->w, area->h,
                                            GST_VIDEO_OVERLAY_FORMAT_FLAG_PREMULTIPLIED_ALPHA);
    g_autoptr(GstVideoOverlayComposition) composition =
        gst_video_overlay_composition_new(rectangle);
    gst_video_overlay_composition_blend(composition, pen->frame);
  }
  cairo_surface_destroy(layer->surface);
}

static void
fill(const Pen *pen, GstVideoRectangle area)
{
  Layer layer = begin_layer(pen, area);

  cairo_paint(layer.cairo);
  end_layer(pen, &layer);
}

/* Four strips, since blending a layer of the whole box would touch every pixel in it. */
static void
draw_box(const Pen *pen, GstVideoRectangle box)
{
  int line = MIN(pen->style.line_width, MIN(box.w, box.h));

  fill(pen, (GstVideoRectangle){box.x, box.y, box.w, line});
  fill(pen, (GstVideoRectangle){box.x, box.y + box.h - line, box.w, line});
  fill(pen, (GstVideoRectangle){box.x, box.y, line, box.h});
  fill(pen, (GstVideoRectangle){box.x + box.w - line, box.y, line, box.h});
}

/* The part of the frame that thick lines between these bounds can touch. */
static GstVideoRectangle
find_area(const Pen *pen, QcBox bounds)
{
  const GstVideoInfo *info = &pen->frame->info;
  double margin = 2 * pen->style.line_width + 1;
  int left = (int)fmin(fmax(bounds.left - margin, 0), info->width);
  int top = (int)fmin(fmax(bounds.top - margin, 0), info->height);
  int right = (int)fmin(fmax(bounds.right + margin, left), info->width);
  int bottom = (int)fmin(fmax(bounds.bottom + margin, top), info->height);

  return (GstVideoRectangle){left, top, right - left, bottom - top};
}

/* Returns whether the result has one. */
static gboolean
draw_turned_box(const Pen *pen, const GstStructure *fields, GstVideoRectangle upright)
{
  const GstVideoInfo *info = &pen->frame->info;
  g_autoptr(GArray) numbers = qc_result_fields_get_numbers(fields, "box", "-", info);
  int width, height;
  double angle;

  if (!numbers || numbers->len != 4 ||
      !gst_structure_get(fields, "angle", G_TYPE_DOUBLE, &angle, "frame_width", G_TYPE_INT, &width,
                         "frame_height", G_TYPE_INT, &height, NULL))
    return FALSE;

  const double *box = &g_array_index(numbers, double, 0);
  QcBox bounds = {upright.x, upright.y, upright.x + upright.w, upright.y + upright.h};
  Layer layer = begin_layer(pen, find_area(pen, bounds));
  cairo_save(layer.cairo);
  cairo_scale(layer.cairo, (double)info->width / width, (double)info->height / height);
  cairo_translate(layer.cairo, box[0] + box[2] / 2, box[1] + box[3] / 2);
  cairo_rotate(layer.cairo, angle);
  cairo_rectangle(layer.cairo, -box[2] / 2, -box[3] / 2, box[2], box[3]);
  cairo_restore(layer.cairo);
  cairo_stroke(layer.cairo);
  end_layer(pen, &layer);
  return TRUE;
}

static void
draw_keypoints(const Pen *pen, const GstStructure *fields)
{
  g_autoptr(GArray) numbers =
      qc_result_fields_get_numbers(fields, "keypoints", "xy-", &pen->frame->info);
  if (!numbers)
    return;

  const Keypoint *points = (gconstpointer)numbers->data;
  guint count = numbers->len / 3;
  QcBox bounds = {INFINITY, INFINITY, 0, 0};
  for (guint i = 0; i < count; i++)
    if (points[i].score >= LEAST_KEYPOINT_SCORE)
      bounds = (QcBox){fmin(bounds.left, points[i].x), fmin(bounds.top, points[i].y),
                       fmax(bounds.right, points[i].x), fmax(bounds.bottom, points[i].y)};

  Layer layer = begin_layer(pen, find_area(pen, bounds));
  for (guint i = 0; count == COCO_KEYPOINTS && i < G_N_ELEMENTS(limbs); i++) {
    Keypoint from = points[limbs[i][0]], to = points[limbs[i][1]];
    if (fmin(from.score, to.score) < LEAST_KEYPOINT_SCORE)
      continue;
    cairo_move_to(layer.cairo, from.x, from.y);
    cairo_line_to(layer.cairo, to.x, to.y);
    cairo_stroke(layer.cairo);
  }
  for (guint i = 0; i < count; i++) {
    if (points[i].score < LEAST_KEYPOINT_SCORE)
      continue;
    cairo_arc(layer.cairo, points[i].x, points[i].y, 2 * pen->style.line_width, 0, 2 * G_PI);
    cairo_fill(layer.cairo);
  }
  end_layer(pen, &layer);
}

/* Cairo's pixels are multiplied by their opacity. */
static guint32
make_translucent(guint32 colour)
{
  guint32 pixel = (guint32)MASK_OPACITY << 24;

  for (int shift = 0; shift < 24; shift += 8)
    pixel |= ((colour >> shift & 0xff) * MASK_OPACITY / 255) << shift;
  return pixel;
}

/* An object's mask has the pen's colour. In a map of classes, class 0 is taken for the background.
 */
static void
draw_mask(const Pen *pen, const GstStructure *fields, GstVideoRectangle area)
{
  const GValue *held = gst_structure_get_value(fields, "result");
  const QcResult *result = G_VALUE_HOLDS(held, QC_TYPE_RESULT) ? g_value_get_boxed(held) : NULL;
  g_autoptr(QcTensor) mask = result ? qc_result_get_mask(result, NULL) : NULL;
  if (!mask)
    return;

  guint32 colours[QC_MASK_VOID + 1] = {0};
  gboolean is_map = qc_result_get_class_id(result) == QC_NO_CLASS;
  for (int value = 1; value < QC_MASK_VOID; value++)
    colours[value] =
        make_translucent(is_map ? palette[value % G_N_ELEMENTS(palette)] : pen->colour);

  gsize rank;
  const gint64 *size = qc_tensor_get_dims(mask, &rank);
  const guint8 *values = g_bytes_get_data(qc_tensor_get_bytes(mask), NULL);
  const GstVideoInfo *info = &pen->frame->info;
  Layer layer = begin_layer(pen, area);
  guint32 *pixels = (gpointer)cairo_image_surface_get_data(layer.surface);
  for (gint64 y = 0; pixels && y < area.h; y++) {
    const guint8 *row = values + (area.y + y) * size[0] / info->height * size[1];
    for (gint64 x = 0; x < area.w; x++)
      pixels[y * area.w + x] = colours[row[(area.x + x) * size[1] / info->width]];
  }
  end_layer(pen, &layer);
}

static char *
describe(const Pen *pen, const QcRegion *region)
{
  const char *type = g_quark_to_string(region->roi_type);
  g_autoptr(GString) text = g_string_new(NULL);

  for (const GList *link = region->params; link; link = link->next) {
    const char *label = gst_structure_get_string(link->data, "label");
    double confidence;

    if (!label && gst_structure_has_name(link->data, "detection"))
      label = type;
    if (!label)
      continue;
    g_string_append_printf(text, "%s%s", text->len ? ", " : "", label);
    if (pen->style.confidence && gst_structure_get_double(link->data, "confidence", &confidence))
      g_string_append_printf(text, " %.0f%%", 100 * confidence);
  }
  if (text->len == 0 && type && !g_str_equal(type, QC_WHOLE_FRAME))
    g_string_append(text, type);
  return g_utf8_make_valid(text->str, -1);
}

/* Above the box where there is room, and otherwise inside it. */
static void
draw_label(const Pen *pen, GstVideoRectangle box, const char *text)
{
  const GstVideoInfo *info = &pen->frame->info;
  int margin = (pen->style.font_size + 3) / 4, text_width;
  GstVideoRectangle area;

  pango_layout_set_text(pen->layout, text, -1);
  pango_layout_get_pixel_size(pen->layout, &text_width, NULL);
  area.w = MIN(text_width + 2 * margin, info->width);
  area.h = MIN(pen->style.font_size + margin + 1, info->height);
  area.x = MIN(box.x, info->width - area.w);
  area.y = box.y >= area.h ? box.y - area.h : MIN(box.y, info->height - area.h);

  Layer layer = begin_layer(pen, area);
  double baseline = pango_units_to_double(pango_layout_get_baseline(pen->layout));
  cairo_paint(layer.cairo);
  cairo_set_source_rgb(layer.cairo, 0, 0, 0);
  cairo_move_to(layer.cairo, area.x + margin, area.y + pen->style.font_size - baseline);
  pango_cairo_show_layout(layer.cairo, pen->layout);
  end_layer(pen, &layer);
}

static void
draw_region(Pen *pen, const QcRegion *region)
{
  guint width = pen->frame->info.width, height = pen->frame->info.height;
  const char *type = g_quark_to_string(region->roi_type);

  if (region->x >= width || region->y >= height || !region->w || !region->h)
    return;

  GstVideoRectangle box = {region->x, region->y, MIN(region->w, width - region->x),
                           MIN(region->h, height - region->y)};
  gboolean needs_box = g_strcmp0(type, QC_WHOLE_FRAME) != 0;
  pen->colour = palette[(type ? g_str_hash(type) : 0) % G_N_ELEMENTS(palette)];
  for (const GList *link = region->params; link; link = link->next) {
    draw_mask(pen, link->data, box);
    draw_keypoints(pen, link->data);
    if (draw_turned_box(pen, link->data, box))
      needs_box = FALSE;
  }
  if (needs_box)
    draw_box(pen, box);

  g_autofree char *text = pen->style.labels ? describe(pen, region) : NULL;
  if (text && *text)
    draw_label(pen, box, text);
}

void
qc_frame_draw_regions(GstVideoFrame *frame, const GPtrArray *regions, QcDrawingStyle style,
                      PangoLayout *layout)
{
  Pen pen = {.frame = frame, .layout = layout, .style = style};
  PangoFontDescription *font = pango_font_description_from_string("sans-serif");

  if (style.font_size == 0)
    pen.style.font_size = MAX(frame->info.height / 36, 10);
  pango_font_description_set_absolute_size(font, pen.style.font_size * PANGO_SCALE);
  pango_layout_set_font_description(layout, font);
  pango_font_description_free(font);
  for (guint i = 0; i < regions->len; i++)
    draw_region(&pen, regions->pdata[i]);
}
