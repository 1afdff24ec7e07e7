/* What the tests of running elements share. DEMO_MODEL takes 1x28x28 and has ten classes. */
#pragma once

#include <gst/check/gstharness.h>
#include <gst/video/video.h>

#include "qcore-gst.h"

#define SIDE 28
#define FRAME_TIME (GST_SECOND / 25)
#define FRAME_CAPS "video/x-raw,format=GRAY8,width=28,height=28,framerate=25/1"
#define PATIENCE (120 * GST_SECOND)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstHarness, gst_harness_teardown)

/* An element from launch text, with a bus of its own. */
GstElement *rig_new_element(const char *text);
/* The next element message of that name on the element's bus, or NULL. */
GstStructure *rig_pop_message(GstElement *element, const char *name);
/* Fails the test unless the next error or warning holds `words`. */
void rig_assert_problem(GstElement *element, GstMessageType type, const char *words);

/* Stripes that depend on the number. */
guint8 rig_pixel(guint number, int x, int y);
GstBuffer *rig_new_frame(guint number);
/* The same picture, as the default preset feeds it. */
QcTensor *rig_new_tensor(guint number);

/* The demo model with the statistics of the first `count` pictures, and that in int8. */
QcModel *rig_new_observed(guint count);
QcModel *rig_new_quantized(guint count);

void rig_init(int *argc, char ***argv);
int rig_run(void);
