/* A target that quantizes the output of each Conv, and nothing else. */
#include "example.h"

struct _ExamplePlatform {
  QcPlatform parent;
};

G_DEFINE_FINAL_TYPE(ExamplePlatform, example_platform, QC_TYPE_PLATFORM)

static void
configure(QcPlatform *self, QcPortConfig *port)
{
  if (qc_port_config_get_role(port) != QC_PORT_ROLE_OUTPUT)
    return;
  g_object_set(port, "state", QC_PORT_STATE_ACTIVE, "bits", 8, "min", -128, "max", 127, NULL);
  g_object_set(port, "per-channel", FALSE, "symmetric", TRUE, NULL);
  g_object_set(port, "method", "percentile", "rounding", QC_ROUNDING_HALF_EVEN, NULL);
}

static void
example_platform_class_init(ExamplePlatformClass *klass)
{
  QC_PLATFORM_CLASS(klass)->configure = configure;
}

static void
example_platform_init(ExamplePlatform *self)
{
  g_object_set(self, "operators", "Conv", "fusable", "Relu,Clip", "float-outputs", FALSE, NULL);
}
