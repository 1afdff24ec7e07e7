#pragma once

#include <glib-object.h>

/* Marks what the shared libraries export; everything else is hidden. */
#define QC_API __attribute__((visibility("default")))
