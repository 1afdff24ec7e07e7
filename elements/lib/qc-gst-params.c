/* The properties that several elements, and the options of the command, are made from. */
#include "qc-gst-params.h"

#include <gst/gst.h>

#include "model/qc-quantizer.h"

#define FLAGS (G_PARAM_READWRITE | GST_PARAM_MUTABLE_READY)

static GPtrArray *
new_params(void)
{
  return g_ptr_array_new_with_free_func((GDestroyNotify)g_param_spec_unref);
}

static void
add(GPtrArray *params, GParamSpec *pspec)
{
  g_ptr_array_add(params, g_param_spec_ref_sink(pspec));
}

static void
add_text(GPtrArray *params, const char *name, const char *blurb)
{
  add(params, g_param_spec_string(name, NULL, blurb, NULL, FLAGS));
}

/* The range is checked at start: gst-launch-1.0 carries on after a value that GLib rejects. */
static void
add_number(GPtrArray *params, const char *name, const char *blurb)
{
  add(params, g_param_spec_int(name, NULL, blurb, G_MININT, G_MAXINT, -1, FLAGS));
}

/**
 * qc_gst_params_new_preprocess:
 *
 * Returns: (transfer container) (element-type GParamSpec): a property for each setting of a
 *   #QcPreprocess; %NULL and -1 mean unset
 */
GPtrArray *
qc_gst_params_new_preprocess(void)
{
  GPtrArray *params = new_params();

  add_text(params, "preset", "A set of the settings below: default, imagenet, inception or unit");
  add_text(params, "resize", "How an image is fitted: stretch, crop, letterbox or none");
  add_number(params, "crop-from", "The short side that an image is scaled to before the crop");
  add_number(params, "pad", "The grey level of a letterbox's border, 0 to 255");
  add_text(params, "filter", "nearest, bilinear, bicubic, lanczos or linear-cv");
  add_text(params, "mean", "Subtracted from pixels of 0 to 255: one value, or three with commas");
  add_text(params, "std", "What pixels are then divided by: one value, or three with commas");
  add(params, g_param_spec_boolean("bgr", NULL, "Blue comes first in the tensor", FALSE, FLAGS));
  add_text(params, "layout", "nchw or nhwc, where the model does not show it");
  add_number(params, "width", "The tensor's width, where the model leaves it free");
  add_number(params, "height", "The tensor's height, where the model leaves it free");
  add_number(params, "channels", "1 or 3, where the model leaves it free");
  add_text(params, "dtype", "float32, uint8 or int8, where there is no model");
  return params;
}

/* A property belongs to one class, so another class needs a copy. NULL for an unusual type. */
static GParamSpec *
copy_param(GParamSpec *pspec)
{
  const char *name = pspec->name, *nick = g_param_spec_get_nick(pspec);
  const char *blurb = g_param_spec_get_blurb(pspec);
  const GValue *usual = g_param_spec_get_default_value(pspec);

  switch (G_TYPE_FUNDAMENTAL(pspec->value_type)) {
  case G_TYPE_STRING:
    return g_param_spec_string(name, nick, blurb, g_value_get_string(usual), FLAGS);
  case G_TYPE_BOOLEAN:
    return g_param_spec_boolean(name, nick, blurb, g_value_get_boolean(usual), FLAGS);
  case G_TYPE_ENUM:
    return g_param_spec_enum(name, nick, blurb, pspec->value_type, g_value_get_enum(usual), FLAGS);
  case G_TYPE_INT:
    return g_param_spec_int(name, nick, blurb, G_PARAM_SPEC_INT(pspec)->minimum,
                            G_PARAM_SPEC_INT(pspec)->maximum, g_value_get_int(usual), FLAGS);
  case G_TYPE_UINT:
    return g_param_spec_uint(name, nick, blurb, G_PARAM_SPEC_UINT(pspec)->minimum,
                             G_PARAM_SPEC_UINT(pspec)->maximum, g_value_get_uint(usual), FLAGS);
  case G_TYPE_DOUBLE:
    return g_param_spec_double(name, nick, blurb, G_PARAM_SPEC_DOUBLE(pspec)->minimum,
                               G_PARAM_SPEC_DOUBLE(pspec)->maximum, g_value_get_double(usual),
                               FLAGS);
  default:
    return NULL;
  }
}

/**
 * qc_gst_params_new_quantizer:
 *
 * Returns: (transfer container) (element-type GParamSpec): copies of the properties of #QcQuantizer
 */
GPtrArray *
qc_gst_params_new_quantizer(void)
{
  g_autoptr(GTypeClass) klass = g_type_class_ref(QC_TYPE_QUANTIZER);
  guint count;
  g_autofree GParamSpec **originals = g_object_class_list_properties(G_OBJECT_CLASS(klass), &count);
  GPtrArray *params = new_params();

  for (guint i = 0; i < count; i++) {
    GParamSpec *copy = originals[i]->flags & G_PARAM_WRITABLE ? copy_param(originals[i]) : NULL;
    if (copy)
      add(params, copy);
  }
  return params;
}
